/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/hand-over.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/linux/numa.h"
#include "engine/linux/pages.h"

/* A collapse needs one page to start from, and stays on that page's node. */
static uint8_t *new_scratch(size_t frame_size, unsigned node)
{
    /*
     * Only prefer the node. If it were bound and full, the fault below would
     * wake the OOM killer.
     */
    VhpMemoryPolicy policy = vhp_numa_policy_for_node(MPOL_PREFERRED, node);
    uint8_t *scratch = vhp_pages_map_frame(frame_size);

    if (scratch) {
        vhp_numa_set_range_policy(&policy, scratch, frame_size);
        vhp_pages_advise(scratch, frame_size, VHP_ADVICE_BLOCK_THP);
        *scratch = 1;
    }
    return scratch;
}

int vhp_trial_collapse(size_t frame_size, unsigned node)
{
    uint8_t *scratch = new_scratch(frame_size, node);
    int ret =
        scratch ? vhp_pages_collapse(scratch, frame_size, 1, true) : -ENOMEM;

    vhp_pages_unmap_frame(scratch, frame_size);
    return ret;
}

static int move_pages_away(uint8_t *start, size_t frame_size, unsigned node)
{
    VhpMemoryPolicy of_range, of_thread,
        home = vhp_numa_policy_for_node(MPOL_BIND, node);
    int ret = 0;

    /*
     * Under the default policy, and no other, mbind() moves every page. It
     * takes the new pages by the policy of this thread.
     */
    if (vhp_numa_get_policy(&of_range, start) ||
        vhp_numa_get_policy(&of_thread, NULL) ||
        vhp_numa_set_thread_policy(&home)) {
        return -errno;
    }
    if (syscall(SYS_mbind, start, frame_size, MPOL_DEFAULT, NULL, 0UL,
                MPOL_MF_MOVE)) {
        ret = -errno;
    }
    vhp_numa_set_thread_policy(&of_thread);
    if (of_range.mode != MPOL_DEFAULT &&
        vhp_numa_set_range_policy(&of_range, start, frame_size)) {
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
        ret = vhp_pages_collapse(*scratch, frame_size, 1, true);
    }
    return ret;
}
