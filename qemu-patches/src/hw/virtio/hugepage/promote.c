/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: carry out the plan's promotions and demotions */
#include "qemu/osdep.h"
#include "system/ram-claim.h"
#include "pages.h"
#include "trace.h"
#include "worker.h"

void vhp_update_gate(VhpWorker *w)
{
    /* Postcopy needs base pages, and advises all RAM anew when it ends. */
    if (w->in.conditions.incoming) {
        w->advice_lost = true;
        return;
    }
    if (w->cannot_scan) {
        return;
    }
    FOREACH_BLOCK(block, &w->ram) {
        bool closed = vhp_plan_gate_closed(&w->plan, block->gate_closed);

        if (!block->backend.hugetlb &&
            (closed != block->gate_closed || (closed && w->advice_lost))) {
            vhp_block_set_gate(block, closed);
        }
    }
    w->advice_lost = false;
}

void vhp_release_escrow(VhpWorker *w)
{
    while (w->nr_escrow) {
        vhp_pages_release(w->escrow[--w->nr_escrow], w->ram.frame_size);
    }
}

/* Who is to get the huge page that a frame gives up */
typedef enum Heir {
    HEIR_NONE,
    HEIR_THIS_VM,
    HEIR_OTHER_VM,
} Heir;

static int vacate(VhpWorker *w, VhpFrame *frame, uint8_t *address, Heir heir)
{
    void *escrow = NULL;
    int ret;

    /* The move needs the new pages before it frees the old. */
    if (heir == HEIR_NONE || w->context.memory_tight) {
        return 0;
    }
    ret = vhp_pages_vacate(address, w->ram.frame_size, frame->node,
                           frame->zero_pages,
                           heir == HEIR_OTHER_VM ? &escrow : NULL);
    if (escrow) {
        if (w->nr_escrow == VHP_MAX_ESCROW) {
            vhp_release_escrow(w);
        }
        w->escrow[w->nr_escrow++] = escrow;
    }
    return ret;
}

/* Returns false if the frame was not ours to split just now. */
static bool split(VhpWorker *w, VhpFrame *frame, uint8_t *address)
{
    bool shared = vhp_ram_block_of(&w->ram, frame)->backend.shared;
    bool huge;

    if (shared && !ram_claim_try(address, w->ram.frame_size)) {
        return false;
    }
    huge = vhp_rescan(w, frame, address) && frame->host == VHP_HOST_HUGE;
    if (huge) {
        vhp_pages_split(address);
        if (shared) {
            vhp_pages_remap(address, w->ram.frame_size);
        }
        vhp_rescan(w, frame, address);
    }
    if (shared) {
        ram_claim_release();
    }
    return huge;
}

static bool demote(VhpWorker *w, VhpFrame *frame, Heir heir)
{
    uint8_t *address = vhp_ram_address_of(&w->ram, frame);
    int64_t start_ns = vhp_cpu_ns();
    int ret = 0;

    /* If others have been splitting too, the VM may not be over budget. */
    if (!split(w, frame, address)) {
        w->counts_stale = true;
        return false;
    }
    frame->stuck = frame->host == VHP_HOST_HUGE;
    if (frame->stuck) {
        frame->tried_at_s = w->context.now_s;
        ret = -EBUSY;
    } else {
        ret = vacate(w, frame, address, heir);
        vhp_estimator_learn(&w->context.estimator, VHP_OP_DEMOTE,
                            vhp_cpu_ns() - start_ns);
        /* A guest that moves its heat back and forth must wait ever longer. */
        if (heir != HEIR_THIS_VM) {
            frame->tries = 0;
        }
        w->demotions++;
    }
    trace_virtio_hugepage_demote(address, vhp_frame_worth(frame), heir, ret);
    return !frame->stuck;
}

/* What a collapse is sure to free again. Merged pages have other users. */
static uint64_t own_bytes(const VhpFrame *frame)
{
    return frame->exposed || frame->mergeable ?
               0 :
               frame->mapped_pages * qemu_real_host_page_size();
}

static void collapse(VhpWorker *w, VhpFrame *frame, uint8_t *address)
{
    VhpBackoff *starved = &w->plan.nodes[frame->node].starved;
    bool was_huge = frame->host == VHP_HOST_HUGE;
    int64_t start_ns = vhp_cpu_ns();
    bool gate_closed = vhp_ram_block_of(&w->ram, frame)->gate_closed;
    /* A frame that KSM left whole must fare no better than a split one. */
    int ret = was_huge ?
                  vhp_pages_rehearse(w->ram.frame_size, frame->node) :
                  vhp_pages_collapse(address, w->ram.frame_size, gate_closed);

    trace_virtio_hugepage_promote(address, vhp_frame_worth(frame), ret);
    if (ret) {
        w->promotion_failures++;
        /* EBUSY is the cgroup's limit. Neither is this frame's fault. */
        if (ret != -ENOMEM && ret != -EBUSY) {
            vhp_frame_tried(frame, &w->context);
            return;
        }
        if (vhp_frame_wanted(frame)) {
            vhp_backoff_fail(starved, vhp_now_ms());
        }
        vhp_backoff_fail(&w->idle_backoff, vhp_now_ms());
        w->context.supply_ample = false;
        return;
    }

    if (!was_huge) {
        vhp_estimator_learn(&w->context.estimator, VHP_OP_PROMOTE,
                            vhp_cpu_ns() - start_ns);
        vhp_spend_memory(w, w->ram.frame_size - own_bytes(frame));
        w->promotions++;
    }
    vhp_backoff_clear(starved);
    if (!vhp_frame_wanted(frame)) {
        vhp_backoff_clear(&w->idle_backoff);
    }
    w->context.credit -= frame->guest == VHP_GUEST_BOOKED;
    frame->exposed = false;
    vhp_frame_tried(frame, &w->context);
    vhp_rescan(w, frame, address);
}

/* The last scan is old by now: judge the frame again. */
static bool still_worth_promoting(VhpWorker *w, VhpFrame *frame,
                                  uint8_t *address)
{
    vhp_note_discards(w);
    /* A hole in shared memory may be a page in swap. */
    if (vhp_ram_block_of(&w->ram, frame)->backend.shared) {
        w->context.may_fill = false;
    }
    return vhp_rescan(w, frame, address) &&
           vhp_frame_verdict(frame, &w->context) == VHP_VERDICT_PROMOTE;
}

static void take_step(VhpWorker *w, VhpStep step)
{
    uint8_t *address;

    vhp_refresh_host(w);
    if (!step.candidate) {
        bool hand_over = w->in.grant.terms.flags & VHP_GRANT_F_HAND_OVER;

        demote(w, step.victim, hand_over ? HEIR_OTHER_VM : HEIR_NONE);
        return;
    }

    address = vhp_ram_address_of(&w->ram, step.candidate);
    /* Before the claim, which keeps the balloon waiting under the big lock */
    if (step.victim && still_worth_promoting(w, step.candidate, address) &&
        !demote(w, step.victim, HEIR_THIS_VM)) {
        return;
    }
    if (!ram_claim_try(address, w->ram.frame_size)) {
        return;
    }
    if (!still_worth_promoting(w, step.candidate, address)) {
        vhp_frame_tried(step.candidate, &w->context);
    } else if (vhp_plan_fits(&w->plan, step.candidate)) {
        collapse(w, step.candidate, address);
    }
    ram_claim_release();
}

bool vhp_run_plan(VhpWorker *w, int64_t deadline_ms)
{
    uint64_t done_before = w->promotions + w->demotions;
    int64_t start_ns = vhp_cpu_ns();
    bool interrupted = false;
    VhpStep step;

    while (!interrupted && !w->counts_stale &&
           vhp_plan_next(&w->plan, &w->context, vhp_now_ms(), &step)) {
        interrupted = vhp_must_yield(w, deadline_ms) ||
                      !vhp_bucket_take(&w->step_bucket, w->in.settings.rate,
                                       vhp_now_ms());
        if (!interrupted) {
            take_step(w, step);
        }
    }
    if (!interrupted || !vhp_plan_over_budget(&w->plan)) {
        vhp_release_escrow(w);
    }
    w->paced_ns += vhp_cpu_ns() - start_ns;
    /* The plan lists only the best few, so progress means there may be more. */
    return interrupted || w->promotions + w->demotions != done_before;
}
