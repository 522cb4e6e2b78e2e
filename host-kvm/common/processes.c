/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "processes.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/procfs.h"
#include "lib/text.h"

static int compare_pids(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

GArray *vhp_list_pids(const char *root)
{
    g_autofree char *proc = g_build_filename(root, "proc", NULL);
    g_autoptr(GDir) dir = g_dir_open(proc, 0, NULL);
    GArray *pids = g_array_new(false, false, sizeof(int));
    const char *entry;
    uint64_t number;

    while (dir && (entry = g_dir_read_name(dir))) {
        if (vhp_parse_number(entry, 1, INT_MAX, &number, NULL)) {
            int pid = (int)number;

            g_array_append_val(pids, pid);
        }
    }
    g_array_sort(pids, compare_pids);
    return pids;
}

static bool runs_engine_thread(const char *root, int pid)
{
    g_autofree char *folder = g_strdup_printf("%s/proc/%d/task", root, pid);
    g_autoptr(GDir) tasks = g_dir_open(folder, 0, NULL);
    const char *task;

    while (tasks && (task = g_dir_read_name(tasks))) {
        g_autofree char *name = vhp_procfs_read(folder, NULL, "%s/comm", task);

        if (!g_strcmp0(name, "virtio-hugepage")) {
            return true;
        }
    }
    return false;
}

/*
 * The device keeps QEMU's pagemap open. The launcher's thread does too, but in
 * a descriptor table of its own, which /proc/PID/fd does not show.
 */
static bool holds_pagemap(const char *root, int pid)
{
    g_autofree char *folder = g_strdup_printf("%s/proc/%d/fd", root, pid);
    g_autoptr(GDir) descriptors = g_dir_open(folder, 0, NULL);
    const char *number;

    while (descriptors && (number = g_dir_read_name(descriptors))) {
        g_autofree char *link = g_build_filename(folder, number, NULL);
        g_autofree char *file = g_file_read_link(link, NULL);

        if (file && g_pattern_match_simple("/proc/*/pagemap", file)) {
            return true;
        }
    }
    return false;
}

/*
 * QEMU names the device's thread only with -name debug-threads=on, and the
 * launcher's library stays mapped after it has stood down for the device. So
 * look for the device first.
 */
const char *vhp_process_carrier(const char *root, int pid, const char *smaps,
                                const VhpQemuArgs *args)
{
    if (smaps ? holds_pagemap(root, pid) :
                vhp_qemu_has_device(args, "virtio-hugepage")) {
        return "device";
    }
    if (!runs_engine_thread(root, pid)) {
        return NULL;
    }
    return !smaps || strstr(smaps, "/libvirtio-hugepage-run.so") ? "launcher" :
                                                                   "device";
}

static int open_pagemap(const char *root, int pid)
{
    g_autofree char *path = g_strdup_printf("%s/proc/%d/pagemap", root, pid);

    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Only those who may read a process's page tables can set or see the mark. */
int vhp_process_mark_attached(int pid)
{
    struct flock mark = { .l_type = F_RDLCK };
    int fd = open_pagemap("", pid);

    if (fd >= 0) {
        fcntl(fd, F_OFD_SETLK, &mark);
    }
    return fd;
}

bool vhp_process_is_attached(const char *root, int pid)
{
    struct flock probe = { .l_type = F_WRLCK };
    int fd = open_pagemap(root, pid);
    bool marked;

    if (fd < 0) {
        return false;
    }
    marked = !fcntl(fd, F_OFD_GETLK, &probe) && probe.l_type != F_UNLCK;
    close(fd);
    return marked;
}
