/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: scan guest RAM, and take stock for the policy */
#include "qemu/osdep.h"
#include "system/ram-claim.h"
#include "pages.h"
#include "policy/merge-ranges.h"
#include "trace.h"
#include "worker.h"

#define SCAN_INTERVAL_MS 1000
/* While faults may still make huge pages, a budget needs closer watching. */
#define SCAN_INTERVAL_UNGATED_MS 250
/* Scans rest this many times as long as they take. */
#define SCAN_REST_FACTOR 50
#define HOST_FRESH_MS 50
/* After this long, the guest's map is newer than the last discard. */
#define DISCARD_SETTLE_SECONDS 60
#define CREDIT_HALF_LIFE_SECONDS 16

static void scan_block(VhpWorker *w, VhpBlock *block)
{
    size_t frame_size = w->ram.frame_size;

    for (size_t at = 0; at < block->nr_frames; at += VHP_SCAN_BATCH) {
        size_t count = MIN(block->nr_frames - at, VHP_SCAN_BATCH);
        uint8_t *start = block->start + at * frame_size;

        if (qatomic_read(&w->mailbox->quit)) {
            return;
        }
        if (vhp_pages_scan(w->mailbox->pagemap, start, frame_size,
                           block->frames + at, count)) {
            w->cannot_scan = "PAGEMAP_SCAN failed on guest RAM";
            return;
        }
        if (w->must_locate) {
            vhp_pages_locate(start, frame_size, block->frames + at, count,
                             &block->last_node);
        }
        for (size_t i = at; i < at + count && !block->written; i++) {
            block->written = block->frames[i].mapped_pages;
        }
    }
}

bool vhp_rescan(VhpWorker *w, VhpFrame *frame, uint8_t *address)
{
    bool was_huge = frame->host == VHP_HOST_HUGE;
    int ret = vhp_pages_scan(w->mailbox->pagemap, address, w->ram.frame_size,
                             frame, 1);

    vhp_plan_count(&w->plan, frame->node,
                   (frame->host == VHP_HOST_HUGE) - was_huge);
    return !ret;
}

void vhp_refresh_host(VhpWorker *w)
{
    uint64_t merged;

    if (vhp_now_ms() - w->host_read_at_ms < HOST_FRESH_MS) {
        return;
    }
    vhp_host_read(&w->host);
    w->host_read_at_ms = vhp_now_ms();
    merged = w->host.merged_bytes;
    w->context.ksm_active =
        !w->host.ksm_off || (merged && merged != VHP_LINK_NONE);
    vhp_spend_memory(w, 0);
}

void vhp_scan(VhpWorker *w)
{
    int64_t start_ns = vhp_cpu_ns(), took_ns;
    int64_t interval_ms = SCAN_INTERVAL_MS;

    vhp_refresh_host(w);
    w->counts_stale = false;
    w->cannot_scan = w->mailbox->cannot_scan;
    FOREACH_BLOCK(block, &w->ram) {
        if (w->cannot_scan || block->backend.hugetlb) {
            continue;
        }
        scan_block(w, block);
        if (w->context.budgeted && !block->gate_closed) {
            interval_ms = SCAN_INTERVAL_UNGATED_MS;
        }
    }

    took_ns = vhp_cpu_ns() - start_ns;
    w->paced_ns += took_ns;
    w->next_scan_ms =
        vhp_now_ms() +
        MAX(interval_ms, vhp_rest_ms(&w->scan_rest, took_ns, SCAN_REST_FACTOR));
    trace_virtio_hugepage_scan(w->tally.frames, took_ns);
}

void vhp_note_discards(VhpWorker *w)
{
    uint64_t count = ram_claim_discard_count();

    if (count != w->discard_count) {
        w->discard_count = count;
        w->discarded_at_s = w->context.now_s;
    }
    w->context.may_fill = !count || w->context.now_s - w->discarded_at_s >=
                                        DISCARD_SETTLE_SECONDS;
    w->context.never_discarded = !count && !w->in.conditions.ram_has_history;
}

void vhp_spend_memory(VhpWorker *w, uint64_t bytes)
{
    w->host.spare_bytes -= MIN(w->host.spare_bytes, bytes);
    w->context.memory_tight = w->host.spare_bytes < w->ram.frame_size;
}

static void advance_clock(VhpContext *context)
{
    uint32_t now_s = vhp_now_ms() / 1000;

    if (now_s != context->now_s) {
        vhp_estimator_forget(&context->estimator);
    }
    if (now_s / CREDIT_HALF_LIFE_SECONDS !=
        context->now_s / CREDIT_HALF_LIFE_SECONDS) {
        context->credit /= 2;
    }
    context->now_s = now_s;
}

static VhpHeatSource heat_source(const VhpWorker *w)
{
    uint32_t flags = w->in.grant.terms.flags;

    if (w->driver_reported && w->in.session.heat &&
        !(flags & VHP_GRANT_F_DISTRUST)) {
        return VHP_HEAT_SOURCE_GUEST;
    }
    return flags & VHP_GRANT_F_HOST_HEAT ? VHP_HEAT_SOURCE_HOST :
                                           VHP_HEAT_SOURCE_NONE;
}

static void update_situation(VhpWorker *w)
{
    const VhpConditions *conditions = &w->in.conditions;
    bool kvm_should_map = conditions->running && !conditions->dirty_logging;

    w->situation = (VhpSituation){
        .cannot_scan = w->cannot_scan,
        .thp_off = w->host.thp_off,
        .wrong_frame_size = w->size_mismatch[0] ? w->size_mismatch : NULL,
        .incoming = conditions->incoming,
        .dirty_logging = conditions->dirty_logging,
        .pinned = conditions->pinned,
        .promote = w->in.settings.promote,
        .running = conditions->running,
        .kvm_maps_none = vhp_kvm_maps_none(
            &w->kvm_watch, conditions->kvm_huge,
            kvm_should_map ? w->tally.aligned_in_use : 0, w->context.now_s),
        .driver = w->driver_reported,
    };
}

static void update_budgets(VhpWorker *w)
{
    const VhpConditions *conditions = &w->in.conditions;
    uint64_t own = w->in.settings.budget;

    w->plan.own_budget = own == VHP_LINK_NONE ? own : own >> w->ram.frame_shift;
    w->plan.may_demote = !conditions->incoming && !conditions->dirty_logging &&
                         !conditions->pinned && !conditions->locked;
    for (unsigned node = 0; node < VHP_LINK_MAX_NODES; node++) {
        vhp_plan_set_budget(&w->plan, node, w->in.grant.budgets[node]);
    }
}

void vhp_update_context(VhpWorker *w)
{
    const VhpLinkGrant *terms = &w->in.grant.terms;
    VhpContext *context = &w->context;

    advance_clock(context);
    vhp_note_discards(w);
    update_situation(w);
    update_budgets(w);

    vhp_estimator_tune(&context->estimator,
                       w->in.settings.gain_us_per_s ?: terms->gain_us_per_s,
                       terms->horizon_seconds);
    context->mapped = vhp_threshold_mapped(terms->mapped_on_percent,
                                           terms->mapped_off_percent);
    context->used =
        vhp_threshold_used(terms->used_on_percent, terms->used_off_percent);
    context->cold_seconds = terms->cold_seconds ?: VHP_DEFAULT_COLD_SECONDS;
    context->pages_per_frame = w->ram.frame_size / qemu_real_host_page_size();
    context->heat_source = heat_source(w);
    context->merge = w->in.settings.merge;
    context->budgeted = vhp_plan_budgeted(&w->plan);
    context->supply_ample =
        !vhp_plan_gate_closed(&w->plan, true) &&
        !vhp_backoff_waiting(&w->idle_backoff, vhp_now_ms());
    context->ram_is_read = !w->in.conditions.running ||
                           w->in.conditions.dirty_logging ||
                           w->in.conditions.incoming;
    context->inhibited = vhp_inhibited(&w->situation);
}

static void tally_frame(VhpTally *tally, const VhpFrame *frame)
{
    bool guest_huge = frame->guest == VHP_GUEST_HUGE;
    bool aligned = guest_huge && frame->host == VHP_HOST_HUGE;

    tally->frames++;
    tally->static_huge += frame->is_static;
    tally->guest_huge += guest_huge;
    tally->aligned += aligned;
    tally->aligned_in_use += aligned && frame->in_use;
    tally->booked += frame->guest == VHP_GUEST_BOOKED;
    tally->mergeable += frame->mergeable;
}

void vhp_survey(VhpWorker *w)
{
    w->tally = (VhpTally){ 0 };
    vhp_plan_begin(&w->plan);
    FOREACH_BLOCK(block, &w->ram) {
        FOREACH_FRAME(frame, block) {
            vhp_frame_assess(frame, &w->context);
            vhp_plan_add(&w->plan, frame, &w->context);
            tally_frame(&w->tally, frame);
            vhp_backing_add(&w->tally.backing, frame, &w->context);
        }
    }
}
