/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/numa.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The NUMA system calls use one bit fewer than they are told. */
#define MAX_NODE_ARG (VHP_KERNEL_MAX_NODES + 1UL)

VhpMemoryPolicy vhp_numa_policy_for_node(int mode, unsigned node)
{
    VhpMemoryPolicy policy = { .mode = mode };

    policy.nodes[node / 64] = UINT64_C(1) << node % 64;
    return policy;
}

long vhp_numa_get_policy(VhpMemoryPolicy *policy, void *address)
{
    return syscall(SYS_get_mempolicy, &policy->mode, policy->nodes,
                   MAX_NODE_ARG, address, address ? MPOL_F_ADDR : 0);
}

long vhp_numa_set_thread_policy(const VhpMemoryPolicy *policy)
{
    return syscall(SYS_set_mempolicy, policy->mode, policy->nodes,
                   MAX_NODE_ARG);
}

long vhp_numa_set_range_policy(const VhpMemoryPolicy *policy, void *start,
                               size_t size)
{
    return syscall(SYS_mbind, start, size, policy->mode, policy->nodes,
                   MAX_NODE_ARG, 0);
}

uint64_t vhp_numa_allowed_nodes(void *address)
{
    VhpMemoryPolicy cpuset, policy;
    uint64_t bound;

    if (syscall(SYS_get_mempolicy, NULL, cpuset.nodes, MAX_NODE_ARG, NULL,
                MPOL_F_MEMS_ALLOWED) ||
        vhp_numa_get_policy(&policy, address) ||
        (policy.mode == MPOL_DEFAULT && vhp_numa_get_policy(&policy, NULL))) {
        return UINT64_MAX;
    }
    /* Every other policy falls back on the rest of the cpuset. */
    bound = (policy.mode & ~MPOL_MODE_FLAGS) == MPOL_BIND ? policy.nodes[0] :
                                                            UINT64_MAX;
    return (bound & cpuset.nodes[0]) ?: cpuset.nodes[0];
}
