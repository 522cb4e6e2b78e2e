/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/tracker.h"

#include <stdlib.h>

#include "lib/arith.h"
#include "lib/share.h"

/* A survey skips a process that is busy with its mappings. */
#define MAX_MISSED 3
#define ZERO_FRESH_SURVEYS 8
#define REST_AFTER_SPLIT_MS 60000
/* A day at 10 GHz, which leaves room to compute with */
#define MAX_PROFILE_CYCLES (UINT64_C(1) << 50)

static int compare(const struct vh_agent_range *a,
                   const struct vh_agent_range *b)
{
    if (a->pid != b->pid) {
        return a->pid < b->pid ? -1 : 1;
    }
    if (a->space != b->space) {
        return a->space < b->space ? -1 : 1;
    }
    return (a->address > b->address) - (a->address < b->address);
}

static void take_in(VhpRange *range, const struct vh_agent_range *seen)
{
    range->seen = *seen;
    range->seen.mapped = vhp_min(seen->mapped, VHP_RANGE_PAGES);
    range->most_mapped = vhp_max(range->most_mapped, range->seen.mapped);
    range->added = vhp_min(range->added, range->seen.mapped);
    range->promoted &= vhp_range_huge(range) || vhp_range_stranded(range);
    range->copied |= (seen->flags & (VH_RANGE_FORKED | VH_RANGE_FORBIDDEN)) ==
                     VH_RANGE_FORKED;
    range->missed = 0;
}

static VhpRange sampled(VhpRange range, const struct vh_agent_range *seen)
{
    take_in(&range, seen);
    vhp_history_record(&range.history, seen->used, VHP_DEFAULT_ALPHA_PERCENT);
    range.used =
        vhp_max(vhp_min(seen->used, VHP_RANGE_PAGES), range.used * 3 / 4);
    range.zero_fresh_for -= range.zero_fresh_for > 0;
    range.trial_age += range.trial_age && range.trial_age < UINT8_MAX;
    range.profiled = false;
    return range;
}

static size_t merge(VhpRange *out, const VhpTracker *old,
                    const struct vh_agent_range *survey, size_t count)
{
    size_t kept = 0, i = 0, k = 0;

    while (i < old->range_count || k < count) {
        int order = i == old->range_count ? 1 :
                    k == count            ? -1 :
                                 compare(&old->ranges[i].seen, &survey[k]);

        if (order < 0) {
            out[kept] = old->ranges[i++];
            out[kept].missed += out[kept].missed <= MAX_MISSED;
            /* No survey lists a process's memory while its child shares it. */
            kept += out[kept].missed <= MAX_MISSED || out[kept].copied;
        } else {
            VhpRange known = order ? (VhpRange){ 0 } : old->ranges[i++];

            out[kept++] = sampled(known, &survey[k++]);
        }
    }
    return kept;
}

static bool starts_process(const VhpRange *ranges, size_t index)
{
    return !index || ranges[index].seen.pid != ranges[index - 1].seen.pid ||
           ranges[index].seen.space != ranges[index - 1].seen.space;
}

static bool group(VhpTracker *tracker)
{
    size_t count = 0;

    for (size_t i = 0; i < tracker->range_count; i++) {
        count += starts_process(tracker->ranges, i);
    }
    tracker->processes = calloc(count + 1, sizeof(VhpProcess));
    if (!tracker->processes) {
        return false;
    }
    for (size_t i = 0; i < tracker->range_count; i++) {
        VhpRange *range = &tracker->ranges[i];

        if (starts_process(tracker->ranges, i)) {
            tracker->processes[tracker->count++] = (VhpProcess){
                .pid = range->seen.pid,
                .weight = VHP_DEFAULT_WEIGHT,
                .space = range->seen.space,
                .ranges = range,
            };
        }

        VhpProcess *process = &tracker->processes[tracker->count - 1];

        process->count++;
        process->mapped += range->missed ? 0 : range->seen.mapped;
        process->added += range->added;
        process->snapshots |= range->copied;
    }
    return true;
}

bool vhp_tracker_update(VhpTracker *tracker,
                        const struct vh_agent_range *survey, size_t count)
{
    VhpTracker next = {
        .ranges = calloc(tracker->range_count + count + 1, sizeof(VhpRange)),
    };

    if (!next.ranges) {
        return false;
    }
    next.range_count = merge(next.ranges, tracker, survey, count);
    if (!group(&next)) {
        free(next.ranges);
        return false;
    }
    vhp_tracker_clear(tracker);
    *tracker = next;
    return true;
}

void vhp_tracker_clear(VhpTracker *tracker)
{
    free(tracker->ranges);
    free(tracker->processes);
    *tracker = (VhpTracker){ 0 };
}

void vhp_range_inspected(VhpRange *range, const struct vh_agent_range *seen)
{
    take_in(range, seen);
    range->zero =
        vhp_range_huge(range) ? vhp_min(seen->zero, VHP_RANGE_PAGES) : 0;
    /* The process has since written to the other holes that we filled. */
    range->added = vhp_range_huge(range) ? vhp_min(range->added, range->zero) :
                                           range->added;
    range->zero_fresh_for = vhp_range_huge(range) ? ZERO_FRESH_SURVEYS : 0;
}

void vhp_range_promoted(VhpProcess *process, VhpRange *range)
{
    uint16_t holes = VHP_RANGE_PAGES - range->seen.mapped;

    range->added += holes;
    process->added += holes;
    process->mapped += holes;
    range->seen.mapped = VHP_RANGE_PAGES;
    if (!(range->seen.flags & VH_RANGE_PIECEMEAL)) {
        range->seen.on_host_huge =
            range->seen.flags & VH_RANGE_FRAME_READY ? VHP_RANGE_PAGES : 0;
    }
    range->seen.flags &= ~VH_RANGE_PIECEMEAL;
    range->seen.flags |= VH_RANGE_HUGE;
    range->promoted = true;
    vhp_backoff_clear(&range->backoff);
}

void vhp_range_split(VhpProcess *process, VhpRange *range, int64_t now_ms)
{
    process->added -= vhp_min(process->added, range->added);
    range->added = 0;
    range->seen.flags &= ~(VH_RANGE_HUGE | VH_RANGE_STRANDED);
    range->promoted = false;
    range->zero_fresh_for = 0;
    range->backoff.until_ms = now_ms + REST_AFTER_SPLIT_MS;
}

void vhp_process_ended(VhpProcess *process)
{
    process->cgroup_room = 0;
    for (size_t i = 0; i < process->count; i++) {
        process->ranges[i].copied = false;
    }
}

size_t vhp_process_seek(const VhpProcess *process, uint64_t address)
{
    size_t low = 0, high = process->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (process->ranges[middle].seen.address < address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

void vhp_process_apply_profile(VhpProcess *process, const VhpProfile *profile,
                               const VhpMapping *mapping, uint32_t cpu_mhz)
{
    const VhpRow *row = NULL;
    uint64_t until = 0;

    for (size_t i = vhp_process_seek(process, mapping->span.start);
         i < process->count; i++) {
        VhpRange *range = &process->ranges[i];
        /* Randomisation shifts a row's edges by parts of a range. */
        uint64_t middle = range->seen.address + VHP_RANGE_BYTES / 2;

        if (middle >= mapping->span.end) {
            break;
        }
        if (middle >= until) {
            row = vhp_profile_find(profile, VHP_POLICY_HUGE, mapping, middle,
                                   &until);
        }
        range->profiled = row;
        range->profile_ns =
            row ? vhp_min(row->benefit, MAX_PROFILE_CYCLES) * 1000 / cpu_mhz :
                  0;
    }
}
