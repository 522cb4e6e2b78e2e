/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/outcome.h"

#include <errno.h>

#include "lib/arith.h"
#include "engine/policy/level.h"

/* A balloon waits for a whole run, so a run is about this long at most. */
#define RUN_NS 8000000
/* A collapse that sleeps this long under the mmap lock has stalled the VM. */
#define STALL_NS 200000000
#define MS_AFTER_STALL 60000
/* At its defaults, khugepaged collapses eight frames in 10 s. */
#define MS_BESIDE_ISOLATED_CPUS 1500

VhpRecipient vhp_step_recipient(VhpStep step, const VhpGrant *grant)
{
    if (step.candidate) {
        return VHP_RECIPIENT_THIS_VM;
    }
    return grant->terms.flags & VHP_GRANT_F_HAND_OVER ? VHP_RECIPIENT_OTHER_VM :
                                                        VHP_RECIPIENT_NONE;
}

bool vhp_should_vacate(VhpRecipient recipient, const VhpHostState *host,
                       const VhpContext *context)
{
    /* The move needs the new pages before it frees the old. */
    return recipient != VHP_RECIPIENT_NONE &&
           vhp_host_borrowable(host) >= vhp_frame_bytes(context);
}

static bool may_be_merged(const VhpFrame *frame, const VhpContext *context)
{
    return frame->ksm == VHP_KSM_MERGED ||
           (frame->ksm != VHP_KSM_WITHHELD && context->ksm_active);
}

/* Whether it needs no new memory and no credit, and KSM has not seen it */
static bool is_plain(const VhpFrame *frame, const VhpContext *context)
{
    return !may_be_merged(frame, context) && frame->guest != VHP_GUEST_BOOKED &&
           frame->mapped_pages == context->pages_per_frame;
}

static bool may_go_along(VhpFinding finding, VhpFinding first,
                         const VhpContext *context)
{
    if (finding.verdict != VHP_VERDICT_PROMOTE) {
        return false;
    }
    /* Where huge pages are rationed, the order within a class matters too. */
    return context->rationed ?
               finding.rank >= first.rank :
               VHP_RANK_CLASS(finding.rank) >= VHP_RANK_CLASS(first.rank);
}

size_t vhp_run_length(const VhpFrame *first, size_t most, const VhpPlan *plan,
                      const VhpContext *context)
{
    uint64_t copies =
        vhp_min(RUN_NS / (context->estimator.cost_ns[VHP_OP_PROMOTE] + 1),
                vhp_plan_room(plan, first->node));
    size_t length = 1;

    for (size_t i = 1; i < most && copies > 1 && is_plain(first, context);
         i++) {
        const VhpFrame *frame = &first[i];

        if (vhp_frame_apparent_host(frame) == VHP_HOST_HUGE) {
            continue;
        }
        if (frame->node != first->node || !is_plain(frame, context) ||
            !may_go_along(frame->finding, first->finding, context)) {
            break;
        }
        length = i + 1;
        copies--;
    }
    return length;
}

uint64_t vhp_collapse_growth(const VhpFrame *frame, const VhpContext *context)
{
    /* Merged pages have other users, and are not freed. */
    bool merged = may_be_merged(frame, context);

    return vhp_frame_bytes(context) -
           (merged ? 0 : (uint64_t)frame->mapped_pages * context->page_size);
}

bool vhp_may_reclaim(const VhpHostState *host, VhpSupply node)
{
    return host->may_defrag && !vhp_supply_is_exhausted(host->memory) &&
           !vhp_supply_is_exhausted(node);
}

void vhp_note_disturbance(VhpPlan *plan, const VhpHostState *host,
                          int64_t slept_ns, int64_t now_ms)
{
    if (slept_ns >= STALL_NS) {
        plan->quiet_until_ms = now_ms + MS_AFTER_STALL;
    } else if (host->has_isolated_cpus) {
        plan->quiet_until_ms = now_ms + MS_BESIDE_ISOLATED_CPUS;
    }
}

bool vhp_note_failed_collapse(VhpPlan *plan, VhpContext *context,
                              VhpFrame *frame, const VhpAttempt *attempt)
{
    VhpNodePlan *node = &plan->nodes[frame->node];

    /* The cgroup's limit: no other VM's huge page would help. */
    if (attempt->error == -EBUSY) {
        vhp_backoff_fail_with_cost(&plan->cgroup_backoff, attempt->took_ns,
                                   attempt->now_ms);
        return true;
    }
    if (attempt->error != -ENOMEM) {
        vhp_frame_note_try(frame, context);
        return false;
    }
    node->unusable_free = node->seen_free;
    if (attempt->after_swap) {
        vhp_backoff_fail(&node->swap_backoff, attempt->now_ms);
    }
    if (vhp_found(frame->finding, VHP_FOUND_WANTED)) {
        vhp_backoff_fail_with_cost(&node->starved, attempt->took_ns,
                                   attempt->now_ms);
    }
    vhp_backoff_fail_with_cost(&node->idle_backoff, attempt->took_ns,
                               attempt->now_ms);
    vhp_backoff_clear(&plan->cgroup_backoff);
    context->ample_nodes &= ~VHP_NODE_BIT(frame->node);
    return true;
}

void vhp_note_collapse(VhpPlan *plan, VhpContext *context, VhpFrame *frame,
                       const VhpAttempt *attempt)
{
    VhpNodePlan *node = &plan->nodes[frame->node];

    vhp_backoff_clear(&plan->cgroup_backoff);
    /* A huge page that came from this VM says nothing of the host's supply. */
    vhp_backoff_clear(attempt->after_swap ? &node->swap_backoff :
                                            &node->starved);
    if (!vhp_found(frame->finding, VHP_FOUND_WANTED)) {
        vhp_backoff_clear(&node->idle_backoff);
    }
    context->credit -= frame->guest == VHP_GUEST_BOOKED;
    if (frame->ksm == VHP_KSM_TAKEN_BACK) {
        frame->ksm = VHP_KSM_WITHHELD;
    }
    vhp_frame_note_try(frame, context);
}

void vhp_note_failed_split(VhpFrame *frame, const VhpContext *context)
{
    frame->stuck = true;
    frame->tried_at_s = context->now_s;
}

void vhp_note_demotion(VhpFrame *frame, VhpContext *context,
                       VhpRecipient recipient, int64_t took_ns)
{
    vhp_estimator_learn(&context->estimator, VHP_OP_DEMOTE, took_ns);
    frame->stuck = false;
    /*
     * A frame that lost to another of the same VM keeps its count of tries: a
     * guest that moves its heat back and forth must wait ever longer.
     */
    if (recipient != VHP_RECIPIENT_THIS_VM) {
        frame->tries = 0;
    }
}
