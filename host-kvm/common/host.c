/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "host.h"

#include <string.h>
#include <unistd.h>

static void add_blocks(void *opaque, uint64_t node, const char *zone,
                       unsigned order, uint64_t blocks)
{
    VhpHostMemory *memory = opaque;

    /* The kernel keeps this tiny zone from ordinary allocations. */
    if (node >= VHP_LINK_MAX_NODES || g_str_equal(zone, "DMA")) {
        return;
    }
    memory->nodes |= VHP_NODE_BIT(node);
    memory->free[node].frame_order =
        VHP_FRAME_SHIFT - g_bit_nth_lsf(getpagesize(), -1);
    vhp_free_memory_add(&memory->free[node], order, blocks);
}

bool vhp_host_memory(const char *root, VhpHostMemory *memory, GError **error)
{
    g_autofree char *text = vhp_procfs_read(root, error, "proc/buddyinfo");

    *memory = (VhpHostMemory){ 0 };
    if (!text) {
        return false;
    }
    vhp_procfs_free_blocks(text, add_blocks, memory);
    return memory->nodes || vhp_fail(error, "/proc/buddyinfo lists no memory");
}

uint64_t vhp_process_start_time(const char *root, pid_t pid)
{
    g_autofree char *stat = vhp_procfs_read(root, NULL, "proc/%d/stat", pid);
    /* The name, field 2, may hold spaces and brackets itself. */
    const char *at = stat ? strrchr(stat, ')') : NULL;

    for (int field = 2; at && field < 22; field++) {
        at = strchr(at + 1, ' ');
    }
    return at ? g_ascii_strtoull(at, NULL, 10) : 0;
}

char *vhp_process_cgroup(const char *root, pid_t pid)
{
    g_autofree char *text = vhp_procfs_read(root, NULL, "proc/%d/cgroup", pid);
    g_autofree char *path = vhp_procfs_cgroup(text);

    return path ? vhp_text_clean(path, PATH_MAX) : NULL;
}
