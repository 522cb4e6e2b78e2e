/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/share.h"

#include <stdbool.h>

#include "lib/arith.h"

/* Levels are fine enough that the next gives a VM at most one more frame. */
#define LEVEL_SHIFT 14
#define MAX_LEVEL (VHP_MAX_FRAMES * 100 << LEVEL_SHIFT)

/* What the supply is spent on, in this order */
typedef enum Tier {
    TIER_DEMAND,
    TIER_HELD, /* nobody needs these pages, so demoting them gains nothing */
    TIER_HEADROOM, /* lets page faults make huge pages */
    TIER_COUNT,
} Tier;

typedef struct Division {
    VhpClaim *const *claims;
    size_t count;
    uint64_t supply;
    unsigned tau_percent;
    Tier tier;
} Division;

uint64_t vhp_share_charge(const VhpUsage *usage, uint64_t frames,
                          unsigned tau_percent)
{
    uint64_t active = vhp_min(frames, usage->active);

    return active * tau_percent + (frames - active) * 100;
}

static uint64_t frames_at(const Division *division, const VhpClaim *claim,
                          uint64_t level)
{
    const VhpUsage *usage = &claim->usage;
    uint64_t charge = level * usage->weight >> LEVEL_SHIFT;
    uint64_t active_charge = usage->active * division->tau_percent;
    uint64_t frames = charge < active_charge ?
                          charge / division->tau_percent :
                          usage->active + (charge - active_charge) / 100;

    if (division->tier != TIER_HEADROOM) {
        frames = vhp_min(frames, division->tier == TIER_DEMAND ? usage->demand :
                                                                 usage->held);
    }
    return vhp_max(claim->target, vhp_min(frames, usage->cap));
}

static uint64_t total_at(const Division *division, uint64_t level)
{
    uint64_t total = 0;

    for (size_t i = 0; i < division->count; i++) {
        total += frames_at(division, division->claims[i], level);
    }
    return total;
}

/* Raises the targets to the highest level that fits; returns what is left. */
static uint64_t fill(const Division *division)
{
    uint64_t high = MAX_LEVEL;
    uint64_t low = total_at(division, high) <= division->supply ? high : 0;

    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;

        if (total_at(division, middle) <= division->supply) {
            low = middle;
        } else {
            high = middle;
        }
    }

    uint64_t left = division->supply - total_at(division, low);

    for (size_t i = 0; i < division->count; i++) {
        VhpClaim *claim = division->claims[i];
        uint64_t frames = frames_at(division, claim, low);
        bool tied = left && frames_at(division, claim, high) > frames;

        claim->target = frames + tied;
        left -= tied;
    }
    return left;
}

void vhp_shares_divide(VhpClaim *const *claims, size_t count, uint64_t supply,
                       unsigned tau_percent)
{
    Division division = { claims, count, vhp_min(supply, VHP_MAX_FRAMES),
                          tau_percent, TIER_DEMAND };
    uint64_t weights = 0;

    for (size_t i = 0; i < count; i++) {
        weights += claims[i]->usage.weight;
    }
    for (size_t i = 0; i < count; i++) {
        const VhpUsage *usage = &claims[i]->usage;

        claims[i]->guaranteed =
            vhp_min(division.supply * usage->weight / weights,
                    vhp_min(usage->active, usage->cap));
        claims[i]->target = claims[i]->guaranteed;
    }
    while (division.tier < TIER_COUNT && fill(&division)) {
        division.tier++;
    }
}

static uint64_t lack(const VhpClaim *claim, bool of_guarantee)
{
    return vhp_excess(of_guarantee ? claim->guaranteed : claim->target,
                      claim->budget);
}

/* Spreads @room in proportion to what each lacks; returns what is left. */
static uint64_t raise_budgets(VhpClaim *const *claims, size_t count,
                              uint64_t room, bool to_guarantee)
{
    uint64_t lacking = 0;

    for (size_t i = 0; i < count; i++) {
        lacking += lack(claims[i], to_guarantee);
    }
    for (size_t i = 0; i < count && lacking; i++) {
        uint64_t own = lack(claims[i], to_guarantee);
        uint64_t given = vhp_min(own, room * own / lacking);

        claims[i]->budget += given;
        room -= given;
        lacking -= own;
    }
    return room;
}

void vhp_shares_approach(VhpClaim *const *claims, size_t count, uint64_t supply,
                         int64_t now_ms)
{
    uint64_t room = vhp_min(supply, VHP_MAX_FRAMES);

    for (size_t i = 0; i < count; i++) {
        VhpClaim *claim = claims[i];
        uint64_t held = claim->usage.held;

        claim->budget = vhp_min(vhp_max(claim->budget, held), claim->target);
        room = vhp_excess(room, vhp_max(claim->budget, held));
    }
    room = raise_budgets(claims, count, room, true);
    raise_budgets(claims, count, room, false);

    for (size_t i = 0; i < count; i++) {
        VhpClaim *claim = claims[i];

        if (claim->budget >= claim->guaranteed) {
            claim->patient_until_ms = 0;
        } else if (!claim->patient_until_ms) {
            claim->patient_until_ms = now_ms + VHP_PATIENCE_MS;
        } else if (now_ms >= claim->patient_until_ms) {
            claim->budget = claim->guaranteed;
        }
    }
}
