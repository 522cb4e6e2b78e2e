/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/merge-ranges.h"

#include <string.h>

/* Moves @start to the next run and returns its length, or 0 at the end. */
static size_t next_run(const bool *cold, size_t count, size_t *start)
{
    size_t end;

    while (*start < count && !cold[*start]) {
        ++*start;
    }
    end = *start;
    while (end < count && cold[end]) {
        end++;
    }
    return end - *start;
}

static size_t runs_longer_than(const bool *cold, size_t count, size_t length)
{
    size_t runs = 0;

    for (size_t at = 0, n; (n = next_run(cold, count, &at)); at += n) {
        runs += n > length;
    }
    return runs;
}

size_t vhp_merge_ranges_cap(bool *cold, size_t count, size_t max_ranges)
{
    size_t runs = runs_longer_than(cold, count, 0);
    size_t low = 1, high, ties;

    if (runs <= max_ranges) {
        return runs;
    }

    /* Search for the length of the longest run that has to go. */
    high = count / (max_ranges + 1);
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (runs_longer_than(cold, count, middle) <= max_ranges) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }

    /* Among equals the first stay, so the choice is the same every time. */
    ties = max_ranges - runs_longer_than(cold, count, low);
    for (size_t at = 0, n; (n = next_run(cold, count, &at)); at += n) {
        if (n == low && ties) {
            ties--;
        } else if (n <= low) {
            memset(cold + at, 0, n * sizeof(*cold));
        }
    }
    return max_ranges;
}

static bool withheld(const VhpFrame *frame, bool shown)
{
    return !shown && frame->guest != VHP_GUEST_ABSENT &&
           frame->host != VHP_HOST_UNBACKED;
}

/* How many frames too many are kept from KSM */
static size_t excess(const bool *shown, const VhpFrame *frames, size_t count,
                     unsigned unmerged_percent)
{
    size_t ram = 0, kept = 0, allowed;

    if (unmerged_percent >= 100) {
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        ram += frames[i].guest != VHP_GUEST_ABSENT;
        kept += withheld(&frames[i], shown[i]);
    }
    allowed = (uint64_t)ram * unmerged_percent / 100;
    return kept > allowed ? kept - allowed : 0;
}

static bool is_unbooked(const VhpFrame *frame)
{
    return frame->guest != VHP_GUEST_BOOKED;
}

static bool has_guest_base_pages(const VhpFrame *frame)
{
    return frame->guest == VHP_GUEST_BASE;
}

static bool is_lukewarm(const VhpFrame *frame)
{
    return is_unbooked(frame) && frame->heat < VHP_HEAT_HOT;
}

static bool is_idle(const VhpFrame *frame)
{
    return is_unbooked(frame) &&
           !vhp_found(frame->finding, VHP_FOUND_WANTED | VHP_FOUND_IN_USE);
}

void vhp_merge_choose(bool *shown, const VhpFrame *frames, size_t count,
                      size_t max_ranges, unsigned unmerged_percent)
{
    /* The frames that gain least from a huge page are shown first. */
    static bool (*const may_show[])(const VhpFrame *) = {
        is_idle, has_guest_base_pages, is_lukewarm, is_unbooked
    };
    size_t over = excess(shown, frames, count, unmerged_percent);

    /* Show even empty frames, so that RAM is one mapping as on stock QEMU. */
    if (!unmerged_percent) {
        memset(shown, true, count * sizeof(*shown));
        return;
    }
    for (size_t turn = 0; turn < sizeof(may_show) / sizeof(*may_show); turn++) {
        for (size_t i = count; over && i--;) {
            if (withheld(&frames[i], shown[i]) && may_show[turn](&frames[i])) {
                shown[i] = true;
                over--;
            }
        }
        vhp_merge_ranges_cap(shown, count, max_ranges);
        over = excess(shown, frames, count, unmerged_percent);
        if (!over) {
            return;
        }
    }

    /* The top of RAM costs one range, whatever pattern the guest has drawn. */
    vhp_merge_ranges_cap(shown, count, max_ranges - 1);
    over = excess(shown, frames, count, unmerged_percent);
    for (size_t i = count; over && i--;) {
        over -= withheld(&frames[i], shown[i]);
        shown[i] = true;
    }
}

int vhp_merge_ranges_delta(bool left, bool becomes_mergeable, bool right)
{
    int added = 1 - left - right;

    return becomes_mergeable ? added : -added;
}
