/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * DAMON on each process's own addresses, through sysfs. That interface has one
 * set of kdamonds for the whole host, and resizing it destroys them all. So we
 * take it only when it is empty, and note our kdamond's pid to know it again.
 */
#include "tracker.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "host.h"
#include "policy/share/regions.h"

#define KDAMONDS "sys/kernel/mm/damon/admin/kdamonds/"
#define CONTEXT "0/contexts/0/"
#define ATTRS "monitoring_attrs/"
#define NOTE "kdamond.v1"
#define NOT_RUNNING                                                            \
    "-1" /* what its pid reads before it starts, and after it ends */

#define MIN_REGIONS 3
#define CHECKS 4
/* Reading a sample blocks for about this long, and so does shutting down. */
#define MAX_SAMPLE_MS 2000

typedef struct Region {
    uint64_t start;
    uint64_t end;
} Region;

typedef struct Damon {
    VhpTrackerSetup setup;
    GString *running; /* the settings that the kdamond has, or NULL */
} Damon;

static bool put(const char *root, const char *name, const char *value,
                GError **error)
{
    g_autofree char *path = g_build_filename(root, KDAMONDS, name, NULL);
    int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    bool ok = fd >= 0 && write(fd, value, strlen(value)) >= 0;

    if (!ok) {
        g_set_error(
            error, VHP_ERROR, 0, "cannot write '%s' to %s: %s%s", value, path,
            g_strerror(errno),
            errno == EBUSY ?
                "; DAMON_RECLAIM, DAMON_LRU_SORT and DAMON_STAT must be off" :
                "");
    }
    if (fd >= 0) {
        close(fd);
    }
    return ok;
}

/* A kdamond ends by itself when all of its processes have. */
static bool is_ours(const VhpTrackerSetup *setup)
{
    g_autofree char *noted = vhp_procfs_read(setup->runtime_dir, NULL, NOTE);
    g_autofree char *pid = vhp_procfs_read(setup->root, NULL, KDAMONDS "0/pid");

    return noted && (!g_strcmp0(pid, noted) || !g_strcmp0(pid, NOT_RUNNING));
}

static bool note_pid(const VhpTrackerSetup *setup, const char *pid,
                     GError **error)
{
    g_autofree char *note = g_build_filename(setup->runtime_dir, NOTE, NULL);

    return g_file_set_contents(note, pid, -1, error);
}

void vhp_damon_release(const VhpTrackerSetup *setup)
{
    g_autofree char *note = g_build_filename(setup->runtime_dir, NOTE, NULL);

    if (is_ours(setup)) {
        /* This fails if the kdamond is not running. */
        put(setup->root, "0/state", "off", NULL);
        put(setup->root, "nr_kdamonds", "0", NULL);
    }
    unlink(note);
}

static bool is_vacant(const char *root, GError **error)
{
    g_autofree char *count =
        vhp_procfs_read(root, error, KDAMONDS "nr_kdamonds");

    return count && (g_str_equal(count, "0") ||
                     vhp_fail(error, "another program is using DAMON"));
}

/* In the order of the target's hits */
static GArray *regions_of(const VhpTarget *target)
{
    GArray *regions = g_array_new(false, false, sizeof(Region));

    for (guint i = 0; i < target->windows->len; i++) {
        const VhpLinkWindow *window =
            &g_array_index(target->windows, VhpLinkWindow, i);

        for (uint64_t at = 0; at < window->count; at += target->grain) {
            uint64_t end = MIN(at + target->grain, window->count);
            /*
             * DAMON joins regions that touch, so each leaves out its last page.
             */
            Region region = { window->address + at * VHP_FRAME_BYTES,
                              window->address + end * VHP_FRAME_BYTES -
                                  getpagesize() };

            g_array_append_val(regions, region);
        }
    }
    return regions;
}

static int compare_starts(const void *a, const void *b)
{
    const Region *left = a, *right = b;

    return (left->start > right->start) - (left->start < right->start);
}

/*
 * Ascending, and without the overlaps that aliases make. DAMON takes no others.
 */
static GArray *distinct_regions_of(const VhpTarget *target)
{
    g_autoptr(GArray) all = regions_of(target);
    GArray *regions = g_array_new(false, false, sizeof(Region));
    uint64_t end = 0;

    g_array_sort(all, compare_starts);
    for (guint i = 0; i < all->len; i++) {
        Region region = g_array_index(all, Region, i);

        if (region.start >= end) {
            g_array_append_val(regions, region);
            end = region.end;
        }
    }
    return regions;
}

/* Settings are lines of a file's name in the context, a space and a value. */
static size_t describe_target(GString *settings, const VhpTarget *target,
                              guint index)
{
    /* Each scheme does nothing but list one target's regions that were used. */
    static const char *const scheme[] = {
        "action stat",
        "access_pattern/sz/max 18446744073709551615",
        "access_pattern/nr_accesses/min 1",
        "access_pattern/nr_accesses/max 4294967295",
        "access_pattern/age/max 4294967295",
        "filters/nr_filters 1",
        "filters/0/type target",
        "filters/0/matching N",
    };
    g_autoptr(GArray) regions = distinct_regions_of(target);

    for (size_t i = 0; i < G_N_ELEMENTS(scheme); i++) {
        g_string_append_printf(settings, "schemes/%u/%s\n", index, scheme[i]);
    }
    g_string_append_printf(
        settings, "schemes/%u/filters/0/damon_target_idx %u\n", index, index);
    g_string_append_printf(settings, "targets/%u/pid_target %d\n", index,
                           target->pid);
    g_string_append_printf(settings, "targets/%u/regions/nr_regions %u\n",
                           index, regions->len);
    for (guint i = 0; i < regions->len; i++) {
        const Region *region = &g_array_index(regions, Region, i);

        g_string_append_printf(settings,
                               "targets/%u/regions/%u/start %" PRIu64 "\n",
                               index, i, region->start);
        g_string_append_printf(settings,
                               "targets/%u/regions/%u/end %" PRIu64 "\n", index,
                               i, region->end);
    }
    return regions->len;
}

static GString *describe_context(const GPtrArray *targets, uint32_t sample_ms)
{
    GString *settings = g_string_new("operations fvaddr\n");
    uint32_t sample_us = MIN(sample_ms, MAX_SAMPLE_MS) * 1000;
    size_t regions = 0;

    g_string_append_printf(settings,
                           "targets/nr_targets %u\nschemes/nr_schemes %u\n",
                           targets->len, targets->len);
    for (guint i = 0; i < targets->len; i++) {
        regions += describe_target(settings, targets->pdata[i], i);
    }
    g_string_append_printf(settings, ATTRS "intervals/sample_us %u\n",
                           sample_us / CHECKS);
    g_string_append_printf(settings, ATTRS "intervals/aggr_us %u\n", sample_us);
    /* With as many as it may have, DAMON splits none. */
    g_string_append_printf(
        settings, ATTRS "nr_regions/min %u\n" ATTRS "nr_regions/max %zu",
        MIN_REGIONS, MAX(regions, MIN_REGIONS));
    return settings;
}

static bool put_settings(const char *root, const GString *settings,
                         GError **error)
{
    g_auto(GStrv) lines = g_strsplit(settings->str, "\n", -1);

    for (char **line = lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", 2);
        g_autofree char *name = g_strconcat(CONTEXT, words[0], NULL);

        if (!put(root, name, words[1], error)) {
            return false;
        }
    }
    return true;
}

static bool launch(const VhpTrackerSetup *setup, const GString *settings,
                   GError **error)
{
    const char *root = setup->root;
    g_autofree char *pid = NULL;

    /* Setting up takes thousands of writes, during which we may be killed. */
    if (!is_vacant(root, error) || !note_pid(setup, NOT_RUNNING, error) ||
        !put(root, "nr_kdamonds", "1", error) ||
        !put(root, "0/contexts/nr_contexts", "1", error) ||
        !put_settings(root, settings, error) ||
        !put(root, "0/state", "on", error)) {
        return false;
    }
    pid = vhp_procfs_read(root, error, KDAMONDS "0/pid");
    if (!pid || !note_pid(setup, pid, error)) {
        put(root, "0/state", "off", NULL);
        return false;
    }
    return true;
}

static void stop(Damon *damon)
{
    vhp_damon_release(&damon->setup);
    if (damon->running) {
        g_string_free(g_steal_pointer(&damon->running), true);
    }
}

static bool watch(Damon *damon, const GPtrArray *targets, uint32_t sample_ms,
                  GError **error)
{
    g_autoptr(GString) settings = describe_context(targets, sample_ms);

    if (damon->running && g_string_equal(damon->running, settings)) {
        return is_ours(&damon->setup) ||
               vhp_fail(error, "another program stopped our kdamond");
    }
    stop(damon);
    damon->running = g_steal_pointer(&settings);
    return launch(&damon->setup, damon->running, error);
}

static uint64_t read_figure(const char *folder, const char *entry,
                            const char *name)
{
    g_autofree char *text = vhp_procfs_read(folder, NULL, "%s/%s", entry, name);

    return text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

static bool read_hits(const char *root, VhpTarget *target, guint index,
                      GError **error)
{
    g_autofree char *folder = g_strdup_printf(
        "%s/" KDAMONDS CONTEXT "schemes/%u/tried_regions", root, index);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, error);
    const char *entry;

    while (dir && (entry = g_dir_read_name(dir))) {
        uint64_t start = read_figure(folder, entry, "start");
        uint64_t hits = read_figure(folder, entry, "nr_accesses"), first = 0;

        for (guint i = 0; i < target->windows->len; i++) {
            const VhpLinkWindow *window =
                &g_array_index(target->windows, VhpLinkWindow, i);
            uint64_t frame = (start - window->address) / VHP_FRAME_BYTES;

            if (g_ascii_isdigit(*entry) && frame < window->count) {
                target->hits->data[first + frame / target->grain] =
                    CLAMP(hits, 1, CHECKS);
            }
            first += vhp_count_regions(window, 1, target->grain);
        }
    }
    return dir;
}

static bool damon_sample(void *tracker, VhpSample *sample, GError **error)
{
    g_autoptr(GPtrArray) targets = g_ptr_array_new();
    Damon *damon = tracker;
    bool ok;

    for (guint i = 0; i < sample->targets->len; i++) {
        if (((VhpTarget *)sample->targets->pdata[i])->grain) {
            g_ptr_array_add(targets, sample->targets->pdata[i]);
        }
    }
    if (!targets->len) {
        stop(damon);
        return true;
    }
    ok = watch(damon, targets, sample->sample_ms, error) &&
         put(damon->setup.root, "0/state", "update_schemes_tried_regions",
             error);
    for (guint i = 0; ok && i < targets->len; i++) {
        ok = read_hits(damon->setup.root, targets->pdata[i], i, error);
    }
    return ok;
}

static void *damon_open(const VhpTrackerSetup *setup, GError **error)
{
    Damon damon = { *setup, NULL };

    return is_vacant(setup->root, error) ? g_memdup2(&damon, sizeof(damon)) :
                                           NULL;
}

static void damon_close(void *tracker)
{
    stop(tracker);
    g_free(tracker);
}

const VhpTrackerOps vhp_damon_tracker = {
    .name = "damon",
    /* Reading one back from sysfs takes some tens of microseconds. */
    .max_regions = 8192,
    .checks = CHECKS,
    .open = damon_open,
    .sample = damon_sample,
    .close = damon_close,
};
