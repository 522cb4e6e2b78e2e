/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * DAMON on each process's own addresses. A kdamond runs only during a sample.
 * Each check tests one random page of each region, so a huge frame needs one
 * region, and a close look at a split frame takes several.
 */
#include "tracker.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "kdamond.h"

#define CHECKS 8
/* An aggregation resets the counts, so the sample ends long before one. */
#define CHECKS_PER_AGGREGATION 1000
#define MIN_REGIONS 3

typedef struct Region {
    uint64_t start;
    uint64_t end;
} Region;

/* Writes one setting after another, and skips the rest once one has failed. */
typedef struct Writer {
    const VhpKdamond *kdamond;
    GError *error;
    char number[24];
} Writer;

#define SET(writer, value, ...)                                                \
    (void)((writer)->error ||                                                  \
           vhp_kdamond_set((writer)->kdamond, &(writer)->error, value,         \
                           __VA_ARGS__))

static const char *decimal(Writer *writer, uint64_t value)
{
    g_snprintf(writer->number, sizeof(writer->number), "%" PRIu64, value);
    return writer->number;
}

static int compare_addresses(const void *a, const void *b)
{
    const VhpLook *left = *(VhpLook *const *)a, *right = *(VhpLook *const *)b;

    return (left->address > right->address) - (left->address < right->address);
}

/* The looks at frames that have memory, by address. Aliases share one. */
static GPtrArray *sorted_looks(const VhpTarget *target)
{
    GPtrArray *looks = g_ptr_array_new();

    for (guint i = 0; i < target->looks->len; i++) {
        if (VHP_LOOK(target, i)->found) {
            g_ptr_array_add(looks, VHP_LOOK(target, i));
        }
    }
    g_ptr_array_sort(looks, compare_addresses);
    return looks;
}

/*
 * DAMON takes only regions that ascend and do not overlap. It joins those that
 * touch, so each leaves out its last page.
 */
static GArray *regions_of(const VhpTarget *target)
{
    g_autoptr(GPtrArray) looks = sorted_looks(target);
    GArray *regions = g_array_new(false, false, sizeof(Region));
    Region region = { 0 };

    for (guint i = 0; i < looks->len; i++) {
        const VhpLook *look = looks->pdata[i];
        uint32_t slices = vhp_look_cost(look->asked, look->found);

        if (look->address < region.end || look->address % getpagesize() ||
            look->address > UINT64_MAX - VHP_FRAME_BYTES) {
            continue;
        }
        for (uint32_t slice = 0; slice < slices; slice++) {
            region.start = look->address + slice * (VHP_FRAME_BYTES / slices);
            region.end =
                region.start + VHP_FRAME_BYTES / slices - getpagesize();
            g_array_append_val(regions, region);
        }
    }
    return regions;
}

/* Each scheme does nothing but list one target's regions that were used. */
static void write_scheme(Writer *writer, guint index, uint64_t check_us)
{
    static const char *const settings[][2] = {
        { "action", "stat" },
        { "access_pattern/sz/max", "18446744073709551615" },
        { "access_pattern/nr_accesses/min", "1" },
        { "access_pattern/nr_accesses/max", "4294967295" },
        { "access_pattern/age/max", "4294967295" },
        { "filters/nr_filters", "1" },
        { "filters/0/type", "target" },
        { "filters/0/matching", "N" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        SET(writer, settings[i][1], "schemes/%u/%s", index, settings[i][0]);
    }
    SET(writer, decimal(writer, index), "schemes/%u/filters/0/damon_target_idx",
        index);
    SET(writer, decimal(writer, check_us), "schemes/%u/apply_interval_us",
        index);
}

/* Returns how many regions it has. */
static guint write_target(Writer *writer, guint index, const VhpTarget *target)
{
    g_autoptr(GArray) regions = regions_of(target);

    SET(writer, decimal(writer, target->pid), "targets/%u/pid_target", index);
    SET(writer, decimal(writer, regions->len), "targets/%u/regions/nr_regions",
        index);
    for (guint i = 0; i < regions->len; i++) {
        const Region *region = &g_array_index(regions, Region, i);

        SET(writer, decimal(writer, region->start),
            "targets/%u/regions/%u/start", index, i);
        SET(writer, decimal(writer, region->end), "targets/%u/regions/%u/end",
            index, i);
    }
    return regions->len;
}

static bool write_context(const VhpKdamond *kdamond, const GArray *processes,
                          uint64_t check_us, GError **error)
{
    Writer writer = { .kdamond = kdamond };
    uint64_t regions = 0;

    SET(&writer, "fvaddr", "operations");
    if (writer.error) {
        g_error_free(writer.error);
        return vhp_fail(error, VHP_NO_DAMON("CONFIG_DAMON_VADDR"));
    }
    SET(&writer, decimal(&writer, processes->len), "targets/nr_targets");
    SET(&writer, decimal(&writer, processes->len), "schemes/nr_schemes");
    for (guint i = 0; i < processes->len; i++) {
        write_scheme(&writer, i, check_us);
        regions += write_target(&writer, i,
                                g_array_index(processes, VhpProcess, i).target);
    }
    SET(&writer, decimal(&writer, check_us),
        "monitoring_attrs/intervals/sample_us");
    SET(&writer, decimal(&writer, check_us * CHECKS_PER_AGGREGATION),
        "monitoring_attrs/intervals/aggr_us");
    SET(&writer, decimal(&writer, MIN_REGIONS),
        "monitoring_attrs/nr_regions/min");
    SET(&writer, decimal(&writer, MAX(regions, MIN_REGIONS)),
        "monitoring_attrs/nr_regions/max");
    if (writer.error) {
        g_propagate_error(error, writer.error);
    }
    return !writer.error;
}

static bool damon_start(void *tracker, const GArray *processes,
                        uint32_t window_ms, GError **error)
{
    bool ok = vhp_kdamond_take(tracker, error) &&
              write_context(tracker, processes,
                            window_ms * UINT64_C(1000) / CHECKS, error) &&
              vhp_kdamond_start(tracker, error);

    if (!ok) {
        vhp_kdamond_release(tracker);
    }
    return ok;
}

static bool read_start(DIR *folder, const char *entry, uint64_t *start)
{
    g_autofree char *name = g_strconcat(entry, "/start", NULL);
    int fd = openat(dirfd(folder), name, O_RDONLY | O_CLOEXEC);
    char text[24] = "";
    bool ok = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0;

    if (fd >= 0) {
        close(fd);
    }
    *start = g_ascii_strtoull(text, NULL, 10);
    return ok;
}

/* Marks each of the sorted looks whose frame holds @address. */
static void note_use(const GPtrArray *looks, uint64_t address)
{
    VhpLook **sorted = (VhpLook **)looks->pdata;
    guint low = 0, high = looks->len;

    while (low < high) {
        guint middle = low + (high - low) / 2;

        if (sorted[middle]->address <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    while (low-- && address - sorted[low]->address < VHP_FRAME_BYTES) {
        sorted[low]->found |= VHP_FOUND_F_USED;
    }
}

static bool read_findings(const VhpKdamond *kdamond, guint index,
                          const VhpTarget *target, GError **error)
{
    g_autofree char *name = g_strdup_printf("schemes/%u/tried_regions", index);
    g_autoptr(GPtrArray) looks = sorted_looks(target);
    DIR *folder = fdopendir(
        openat(kdamond->context, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    uint64_t start;

    if (!folder) {
        return vhp_fail(error, "cannot open DAMON's %s", name);
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (g_ascii_isdigit(*entry->d_name) &&
            read_start(folder, entry->d_name, &start)) {
            note_use(looks, start);
        }
    }
    closedir(folder);
    for (guint i = 0; i < looks->len; i++) {
        VhpLook *look = looks->pdata[i];

        if (look->found & VHP_FOUND_F_SPLIT) {
            look->found |= VHP_FOUND_F_PARTIAL;
        }
    }
    return true;
}

static bool damon_finish(void *tracker, const GArray *processes,
                         uint64_t *cpu_ns, GError **error)
{
    bool ok = vhp_kdamond_report(tracker, cpu_ns, error);

    for (guint i = 0; ok && i < processes->len; i++) {
        ok = read_findings(
            tracker, i, g_array_index(processes, VhpProcess, i).target, error);
    }
    vhp_kdamond_release(tracker);
    return ok;
}

static void *damon_open(const VhpTrackerSetup *setup, GError **error)
{
    VhpKdamond kdamond = { setup->root, setup->runtime_dir, -1 };

    return vhp_kdamond_available(setup->root, error) ?
               g_memdup2(&kdamond, sizeof(kdamond)) :
               NULL;
}

void vhp_damon_release(const VhpTrackerSetup *setup)
{
    vhp_kdamond_release(&(VhpKdamond){ setup->root, setup->runtime_dir, -1 });
}

const VhpTrackerOps vhp_damon_tracker = {
    .name = "damon",
    .open = damon_open,
    .start = damon_start,
    .finish = damon_finish,
    .close = g_free,
};
