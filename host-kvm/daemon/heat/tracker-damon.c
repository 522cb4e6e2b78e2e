/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * DAMON on physical addresses, through sysfs. That interface has one set of
 * kdamonds for the whole host, and resizing it destroys them all. So we take it
 * only when it is empty, and note our kdamond's pid to know it again.
 */
#include "heat/tracker.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "host.h"

#define KDAMONDS "sys/kernel/mm/damon/admin/kdamonds/"
#define CONTEXT "0/contexts/0/"
#define ATTRS CONTEXT "monitoring_attrs/"
#define REGIONS CONTEXT "targets/0/regions/"
#define SCHEME CONTEXT "schemes/0/"
#define NOTE "kdamond.v1"
#define NOT_STARTED "-1" /* what its pid reads until then */

#define MIN_REGIONS 1024
#define MAX_REGIONS 4096
#define CHECKS_PER_SAMPLE 10
/* Reading a sample blocks for about this long, and so does shutting down. */
#define MAX_SAMPLE_MS 2000

typedef struct Range {
    uint64_t start;
    uint64_t end;
} Range;

typedef struct Damon {
    VhpTrackerSetup setup;
    GArray *used; /* Range, ascending */
} Damon;

static bool put(const char *root, const char *name, const char *value,
                GError **error)
{
    g_autofree char *path = g_build_filename(root, KDAMONDS, name, NULL);
    int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    bool ok = fd >= 0 && write(fd, value, strlen(value)) >= 0;

    if (!ok) {
        g_set_error(error, VHP_ERROR, 0, "cannot write '%s' to %s: %s", value,
                    path, g_strerror(errno));
    }
    if (fd >= 0) {
        close(fd);
    }
    return ok;
}

static bool put_number(const char *root, const char *name, uint64_t number,
                       GError **error)
{
    g_autofree char *value = g_strdup_printf("%" G_GUINT64_FORMAT, number);

    return put(root, name, value, error);
}

static bool is_ours(const VhpTrackerSetup *setup)
{
    g_autofree char *noted = vhp_procfs_read(setup->runtime_dir, NULL, NOTE);
    g_autofree char *pid = vhp_procfs_read(setup->root, NULL, KDAMONDS "0/pid");

    return noted && !g_strcmp0(noted, pid);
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
        /* This fails if the kdamond never started. */
        put(setup->root, "0/state", "off", NULL);
        put(setup->root, "nr_kdamonds", "0", NULL);
    }
    unlink(note);
}

/* Cuts the host's RAM into about MIN_REGIONS pieces of whole frames. */
static GArray *initial_regions(const char *root, GError **error)
{
    g_autofree char *iomem = vhp_procfs_read(root, error, "proc/iomem");

    if (!iomem) {
        return NULL;
    }

    g_autoptr(GArray) banks = g_array_new(false, false, sizeof(Range));
    g_auto(GStrv) lines = g_strsplit(iomem, "\n", -1);
    uint64_t frames = 0;

    for (char **line = lines; *line; line++) {
        char *dash;
        Range bank = { .start = g_ascii_strtoull(*line, &dash, 16) };

        if (*dash == '-' && strstr(dash, " : System RAM")) {
            bank.end = g_ascii_strtoull(dash + 1, NULL, 16) + 1;
            bank.start = (bank.start + VHP_FRAME_BYTES - 1) >> VHP_FRAME_SHIFT;
            bank.end = MAX(bank.end >> VHP_FRAME_SHIFT, bank.start);
            frames += bank.end - bank.start;
            g_array_append_val(banks, bank);
        }
    }
    if (!frames) {
        g_set_error(error, VHP_ERROR, 0,
                    "/proc/iomem shows no RAM: CAP_SYS_ADMIN is needed");
        return NULL;
    }

    GArray *regions = g_array_new(false, false, sizeof(Range));
    uint64_t step = (frames + MIN_REGIONS - 1) / MIN_REGIONS;

    for (guint i = 0; i < banks->len; i++) {
        Range bank = g_array_index(banks, Range, i);

        for (uint64_t at = bank.start; at < bank.end; at += step) {
            Range region = { at << VHP_FRAME_SHIFT, MIN(at + step, bank.end)
                                                        << VHP_FRAME_SHIFT };

            g_array_append_val(regions, region);
        }
    }
    return regions;
}

static bool put_regions(const char *root, const GArray *regions, GError **error)
{
    for (guint i = 0; i < regions->len; i++) {
        const Range *region = &g_array_index(regions, Range, i);
        g_autofree char *start = g_strdup_printf(REGIONS "%u/start", i);
        g_autofree char *end = g_strdup_printf(REGIONS "%u/end", i);

        if (!put_number(root, start, region->start, error) ||
            !put_number(root, end, region->end, error)) {
            return false;
        }
    }
    return true;
}

static bool launch(const VhpTrackerSetup *setup, const GArray *regions,
                   GError **error)
{
    const char *root = setup->root;
    uint64_t sample_us = MIN(setup->sample_ms, MAX_SAMPLE_MS) * UINT64_C(1000);
    /* The scheme does nothing but list the regions that were used. */
    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        { "0/contexts/nr_contexts", 1 },
        { ATTRS "intervals/sample_us", sample_us / CHECKS_PER_SAMPLE },
        { ATTRS "intervals/aggr_us", sample_us },
        { ATTRS "nr_regions/min", MAX(regions->len, 3) },
        { ATTRS "nr_regions/max", MAX(regions->len, MAX_REGIONS) },
        { CONTEXT "targets/nr_targets", 1 },
        { REGIONS "nr_regions", regions->len },
        { CONTEXT "schemes/nr_schemes", 1 },
        { SCHEME "access_pattern/sz/max", ULONG_MAX },
        { SCHEME "access_pattern/nr_accesses/min", 1 },
        { SCHEME "access_pattern/nr_accesses/max", UINT_MAX },
        { SCHEME "access_pattern/age/max", UINT_MAX },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        if (!put_number(root, numbers[i].name, numbers[i].value, error)) {
            return false;
        }
    }
    if (!put(root, CONTEXT "operations", "paddr", error) ||
        !put(root, SCHEME "action", "stat", error) ||
        !put_regions(root, regions, error) ||
        !put(root, "0/state", "on", error)) {
        return false;
    }

    g_autofree char *pid = vhp_procfs_read(root, error, KDAMONDS "0/pid");

    if (!pid || !note_pid(setup, pid, error)) {
        put(root, "0/state", "off", NULL);
        return false;
    }
    return true;
}

static void *damon_open(const VhpTrackerSetup *setup, GError **error)
{
    g_autofree char *count =
        vhp_procfs_read(setup->root, error, KDAMONDS "nr_kdamonds");

    if (!count) {
        return NULL;
    }
    if (!g_str_equal(count, "0")) {
        g_set_error(error, VHP_ERROR, 0, "another program is using DAMON");
        return NULL;
    }

    g_autoptr(GArray) regions = initial_regions(setup->root, error);

    /* Setting up takes thousands of writes, during which we may be killed. */
    if (!regions || !note_pid(setup, NOT_STARTED, error)) {
        return NULL;
    }
    if (!put(setup->root, "nr_kdamonds", "1", error) ||
        !launch(setup, regions, error)) {
        vhp_damon_release(setup);
        return NULL;
    }

    Damon *damon = g_new(Damon, 1);

    *damon = (Damon){ *setup, g_array_new(false, false, sizeof(Range)) };
    return damon;
}

/* Ranges that overlap are equal, which serves for sorting and searching. */
static int compare_ranges(const void *a, const void *b)
{
    const Range *left = a;
    const Range *right = b;

    return (left->start >= right->end) - (left->end <= right->start);
}

static bool damon_refresh(void *tracker, GError **error)
{
    Damon *damon = tracker;
    const char *root = damon->setup.root;
    g_autofree char *path =
        g_build_filename(root, KDAMONDS SCHEME "tried_regions", NULL);

    if (!is_ours(&damon->setup)) {
        return vhp_fail(error, "another program stopped our kdamond");
    }
    if (!put(root, "0/state", "update_schemes_tried_regions", error)) {
        return false;
    }

    g_autoptr(GDir) dir = g_dir_open(path, 0, error);
    const char *name;

    g_array_set_size(damon->used, 0);
    while (dir && (name = g_dir_read_name(dir))) {
        g_autofree char *start = vhp_procfs_read(path, NULL, "%s/start", name);
        g_autofree char *end = vhp_procfs_read(path, NULL, "%s/end", name);

        if (start && end) {
            Range range = { g_ascii_strtoull(start, NULL, 10),
                            g_ascii_strtoull(end, NULL, 10) };

            g_array_append_val(damon->used, range);
        }
    }
    g_array_sort(damon->used, compare_ranges);
    return dir;
}

static bool damon_was_used(void *tracker, uint64_t pfn)
{
    Damon *damon = tracker;
    Range page = { pfn * getpagesize(), (pfn + 1) * getpagesize() };

    return g_array_binary_search(damon->used, &page, compare_ranges, NULL);
}

static void damon_close(void *tracker)
{
    Damon *damon = tracker;

    vhp_damon_release(&damon->setup);
    g_array_unref(damon->used);
    g_free(damon);
}

const VhpTrackerOps vhp_damon_tracker = {
    .name = "damon",
    .open = damon_open,
    .refresh = damon_refresh,
    .was_used = damon_was_used,
    .close = damon_close,
};
