/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Idle page tracking: a page stays marked idle until it is used. */
#include "heat/tracker.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static void *idle_open(const VhpTrackerSetup *setup, GError **error)
{
    g_autofree char *path =
        g_build_filename(setup->root, "sys/kernel/mm/page_idle/bitmap", NULL);
    int fd = open(path, O_RDWR | O_CLOEXEC);

    if (fd < 0) {
        g_set_error(error, VHP_ERROR, 0, "%s: %s", path, g_strerror(errno));
        return NULL;
    }
    return g_memdup2(&fd, sizeof(fd));
}

static bool idle_was_used(void *tracker, uint64_t pfn)
{
    int fd = *(int *)tracker;
    off_t offset = (off_t)(pfn / 64 * sizeof(uint64_t));
    uint64_t bit = UINT64_C(1) << pfn % 64;
    uint64_t idle;

    /* A page that cannot be tracked must not pass for cold. */
    if (pread(fd, &idle, sizeof(idle), offset) != sizeof(idle) ||
        pwrite(fd, &bit, sizeof(bit), offset) != sizeof(bit)) {
        return true;
    }
    return !(idle & bit);
}

static void idle_close(void *tracker)
{
    close(*(int *)tracker);
    g_free(tracker);
}

const VhpTrackerOps vhp_idle_page_tracker = {
    .name = "idle-pages",
    .open = idle_open,
    .was_used = idle_was_used,
    .close = idle_close,
};
