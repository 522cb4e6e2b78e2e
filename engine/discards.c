/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/discards.h"

#include <string.h>

#include "lib/arith.h"

static size_t first_range_reaching(const VhpFrameSet *set, uint64_t frame)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (set->ranges[middle].end >= frame) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

/* Returns false, and changes nothing, if there is no room for the range. */
static bool set_add(VhpFrameSet *set, VhpFrameRange range)
{
    size_t at = first_range_reaching(set, range.first), next = at;

    for (; next < set->count && set->ranges[next].first <= range.end; next++) {
        range.first = vhp_min(range.first, set->ranges[next].first);
        range.end = vhp_max(range.end, set->ranges[next].end);
    }
    if (next == at && set->count == VHP_MAX_DISCARD_RANGES) {
        return false;
    }
    memmove(&set->ranges[at + 1], &set->ranges[next],
            (set->count - next) * sizeof(range));
    set->ranges[at] = range;
    set->count = set->count - (next - at) + 1;
    return true;
}

/* In a full set, the nearest range grows to take in the new one. */
static void set_add_roughly(VhpFrameSet *set, VhpFrameRange range)
{
    size_t at;

    if (set_add(set, range)) {
        return;
    }
    at = first_range_reaching(set, range.first);
    if (at == set->count || (at && range.first - set->ranges[at - 1].end <
                                       set->ranges[at].first - range.end)) {
        set->ranges[at - 1].end = range.end;
    } else {
        set->ranges[at].first = range.first;
    }
}

void vhp_discards_note(VhpDiscards *log, const void *host, size_t size,
                       unsigned frame_shift)
{
    uint64_t mask = (UINT64_C(1) << frame_shift) - 1;
    uint64_t start = (uintptr_t)host, stop = start + size;
    VhpFrameRange touched = { start >> frame_shift,
                              (stop + mask) >> frame_shift };
    VhpFrameRange whole = { (start + mask) >> frame_shift,
                            stop >> frame_shift };

    if (!size) {
        return;
    }
    if (whole.first >= whole.end || !set_add(&log->whole, whole)) {
        set_add_roughly(&log->partial, touched);
        return;
    }
    if (touched.first < whole.first) {
        set_add_roughly(&log->partial,
                        (VhpFrameRange){ touched.first, whole.first });
    }
    if (whole.end < touched.end) {
        set_add_roughly(&log->partial,
                        (VhpFrameRange){ whole.end, touched.end });
    }
}

void vhp_discards_drain(VhpDiscards *log, VhpDiscardFunc *func, void *data)
{
    for (size_t i = 0; i < log->whole.count; i++) {
        func(data, log->whole.ranges[i], true);
    }
    for (size_t i = 0; i < log->partial.count; i++) {
        func(data, log->partial.ranges[i], false);
    }
    log->whole.count = log->partial.count = 0;
}
