/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/hand-over.h"

#include <errno.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/linux/pages.h"

#define KERNEL_MAX_NODES 1024
#define NODES_PER_WORD (sizeof(unsigned long) * CHAR_BIT)
/* The NUMA system calls use one bit fewer than they are told. */
#define MAX_NODE_ARG (KERNEL_MAX_NODES + 1UL)

typedef struct MemoryPolicy {
    int mode;
    unsigned long nodes[KERNEL_MAX_NODES / NODES_PER_WORD];
} MemoryPolicy;

static MemoryPolicy policy_for_node(int mode, unsigned node)
{
    MemoryPolicy policy = { .mode = mode };

    policy.nodes[node / NODES_PER_WORD] = 1UL << node % NODES_PER_WORD;
    return policy;
}

/* The policy of a range, or with NULL that of this thread */
static long get_policy(MemoryPolicy *policy, void *address)
{
    return syscall(SYS_get_mempolicy, &policy->mode, policy->nodes,
                   MAX_NODE_ARG, address, address ? MPOL_F_ADDR : 0);
}

static long set_thread_policy(const MemoryPolicy *policy)
{
    return syscall(SYS_set_mempolicy, policy->mode, policy->nodes,
                   MAX_NODE_ARG);
}

static long set_range_policy(const MemoryPolicy *policy, void *start,
                             size_t size)
{
    return syscall(SYS_mbind, start, size, policy->mode, policy->nodes,
                   MAX_NODE_ARG, 0);
}

/* A collapse needs one page to start from, and stays on that page's node. */
static uint8_t *new_scratch(size_t frame_size, unsigned node)
{
    /* Not bound: on a full node, the fault below would call the OOM killer. */
    MemoryPolicy policy = policy_for_node(MPOL_PREFERRED, node);
    uint8_t *scratch = vhp_pages_map_frame(frame_size);

    if (scratch) {
        set_range_policy(&policy, scratch, frame_size);
        vhp_pages_advise(scratch, frame_size, VHP_ADVICE_BLOCK_THP);
        *scratch = 1;
    }
    return scratch;
}

int vhp_trial_collapse(size_t frame_size, unsigned node)
{
    uint8_t *scratch = new_scratch(frame_size, node);
    int ret = scratch ? vhp_pages_collapse(scratch, frame_size, true) : -ENOMEM;

    vhp_pages_unmap_frame(scratch, frame_size);
    return ret;
}

static int move_pages_away(uint8_t *start, size_t frame_size, unsigned node)
{
    MemoryPolicy of_range, of_thread, home = policy_for_node(MPOL_BIND, node);
    int ret = 0;

    /*
     * Under the default policy, and no other, mbind() moves every page. It
     * takes the new pages by the policy of this thread.
     */
    if (get_policy(&of_range, start) || get_policy(&of_thread, NULL) ||
        set_thread_policy(&home)) {
        return -errno;
    }
    if (syscall(SYS_mbind, start, frame_size, MPOL_DEFAULT, NULL, 0UL,
                MPOL_MF_MOVE)) {
        ret = -errno;
    }
    set_thread_policy(&of_thread);
    if (of_range.mode != MPOL_DEFAULT &&
        set_range_policy(&of_range, start, frame_size)) {
        ret = -errno;
    }
    return ret;
}

int vhp_vacate(uint8_t *start, size_t frame_size, unsigned node, bool has_gaps,
               void **scratch)
{
    /*
     * The split has freed the pages that were all zeros, and they are the next
     * to be handed out. Hold them, or the move would fill the gaps again.
     */
    uint8_t *gap_holder = has_gaps ? new_scratch(frame_size, node) : NULL;
    int ret;

    if (gap_holder) {
        vhp_pages_populate(gap_holder, frame_size, true);
    }
    if (scratch) {
        *scratch = new_scratch(frame_size, node);
    }
    ret = move_pages_away(start, frame_size, node);
    vhp_pages_unmap_frame(gap_holder, frame_size);

    if (!ret && scratch && *scratch) {
        ret = vhp_pages_collapse(*scratch, frame_size, true);
    }
    return ret;
}
