/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tracker.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "pagemap.h"

/* Shutting down can take this long. */
#define MAX_WINDOW_MS 2000
/* The flush must come after the tracker has cleared the accessed bits. */
#define FLUSH_AFTER_PERCENT 6

static void close_process(void *process)
{
    close(((VhpProcess *)process)->pagemap);
}

static void add_process(GArray *processes, const char *root, VhpTarget *target)
{
    g_autofree char *name = g_strdup_printf("proc/%d/pagemap", target->pid);
    g_autofree char *path = g_build_filename(root, name, NULL);
    VhpProcess process = { target, open(path, O_RDONLY | O_CLOEXEC) };

    if (process.pagemap < 0) {
        target->error = g_strdup_printf("%s: %s", path, g_strerror(errno));
        return;
    }
    vhp_classify_frames(process.pagemap, target);
    g_array_append_val(processes, process);
}

/* The daemon may not have known which frames are split, so check its sum. */
static void bound_cost(VhpTarget *target, uint64_t *cost)
{
    for (guint i = 0; i < target->looks->len; i++) {
        VhpLook *look = VHP_LOOK(target, i);

        if (*cost >= VHP_SAMPLE_FRAMES) {
            look->asked &= ~VHP_LOOK_F_CLOSE;
        }
        *cost += vhp_look_cost(look->asked, look->found);
    }
}

bool vhp_track(const VhpTrackerOps *ops, void *tracker, const char *root,
               VhpSample *sample, GError **error)
{
    g_autoptr(GArray) processes = g_array_new(false, false, sizeof(VhpProcess));
    uint32_t window_ms = MIN(sample->sample_ms, MAX_WINDOW_MS);
    gulong percent_us = window_ms * 10UL;
    uint64_t cost = 0;

    g_array_set_clear_func(processes, close_process);
    for (guint i = 0; i < sample->targets->len; i++) {
        VhpTarget *target = sample->targets->pdata[i];

        if (!target->error) {
            add_process(processes, root, target);
            bound_cost(target, &cost);
        }
    }
    if (!processes->len) {
        return true;
    }
    if (!ops->start(tracker, processes, window_ms, error)) {
        return false;
    }
    g_usleep(FLUSH_AFTER_PERCENT * percent_us);
    for (guint i = 0; i < processes->len; i++) {
        const VhpProcess *process = &g_array_index(processes, VhpProcess, i);

        vhp_flush_frames(process->pagemap, process->target);
    }
    g_usleep((100 - FLUSH_AFTER_PERCENT) * percent_us);
    return ops->finish(tracker, processes, &sample->cpu_ns, error);
}
