/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Memory policies and cpusets. The calls return 0, or -1 with errno set. */
#ifndef VHP_NUMA_H
#define VHP_NUMA_H

#include <stddef.h>
#include <stdint.h>

#define VHP_KERNEL_MAX_NODES 1024

typedef struct VhpMemoryPolicy {
    int mode;
    uint64_t nodes[VHP_KERNEL_MAX_NODES / 64];
} VhpMemoryPolicy;

VhpMemoryPolicy vhp_numa_policy_for_node(int mode, unsigned node);

/* The policy of a range, or with NULL that of this thread */
long vhp_numa_get_policy(VhpMemoryPolicy *policy, void *address);
long vhp_numa_set_thread_policy(const VhpMemoryPolicy *policy);
long vhp_numa_set_range_policy(const VhpMemoryPolicy *policy, void *start,
                               size_t size);

/*
 * Of the first 64 nodes, those that a page fault of this thread at @address may
 * take from. It is all of them if Linux will not say.
 */
uint64_t vhp_numa_allowed_nodes(void *address);

#endif
