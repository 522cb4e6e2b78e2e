/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/donor.h"

#include "lib/arith.h"

/*
 * Smaller differences are left alone, or pages would go back and forth. The
 * share is of the charge: as a share of frames, idle ones would widen it.
 */
#define MARGIN_FRAMES 2
#define MARGIN_DIVISOR 48

uint64_t vhp_party_wants(const VhpParty *party)
{
    return vhp_excess(vhp_min(party->usage.demand, party->usage.cap),
                      party->usage.held);
}

uint64_t vhp_party_keeps(const VhpParty *party)
{
    return party->record.giving ?
               vhp_min(party->usage.held, party->record.budget) :
               party->usage.held;
}

/* Pages that vanished on the way count, or it could drain others for ever. */
static uint64_t received(const VhpParty *party)
{
    return vhp_max(party->usage.held, party->record.credited);
}

/* Comparable with the same figure for @other */
static uint64_t favour(const VhpParty *party, uint64_t frames,
                       const VhpParty *other, unsigned tau)
{
    return vhp_share_charge(&party->usage, frames, tau) * other->usage.weight;
}

/* Positive if @a with @a_frames is more favoured than @b with @b_frames */
static int compare_favour(const VhpParty *a, uint64_t a_frames,
                          const VhpParty *b, uint64_t b_frames, unsigned tau)
{
    uint64_t left = favour(a, a_frames, b, tau);
    uint64_t right = favour(b, b_frames, a, tau);

    return (left > right) - (left < right);
}

static bool is_fairer(const VhpParty *donor, const VhpParty *receiver,
                      uint64_t frames, unsigned tau)
{
    return frames <= vhp_party_keeps(donor) &&
           compare_favour(donor, vhp_party_keeps(donor) - frames, receiver,
                          received(receiver) + frames, tau) >= 0;
}

static bool may_receive(const VhpParty *party, int64_t now_ms)
{
    /* What went to an irrevocable VM could never be taken back. */
    return (party->starved || party->record.was_starved) &&
           !party->irrevocable && vhp_party_wants(party) &&
           !party->record.trade.stage && !party->record.giving &&
           now_ms >= party->record.receive_after_ms;
}

static bool may_donate(const VhpParty *party, const VhpParty *receiver,
                       unsigned tau, int64_t now_ms)
{
    uint64_t has =
        favour(party, vhp_excess(vhp_party_keeps(party), MARGIN_FRAMES),
               receiver, tau);
    uint64_t needs =
        favour(receiver, received(receiver) + MARGIN_FRAMES, party, tau);

    return party != receiver && !party->irrevocable &&
           !party->record.trade.stage &&
           now_ms >= party->record.donate_after_ms &&
           has >= needs + needs / MARGIN_DIVISOR;
}

static bool is_better_donor(const VhpParty *a, const VhpParty *b, unsigned tau)
{
    if (a->record.strikes != b->record.strikes) {
        return a->record.strikes < b->record.strikes;
    }

    int order =
        compare_favour(a, vhp_party_keeps(a), b, vhp_party_keeps(b), tau);

    return order ? order > 0 : a->cheapest_worth < b->cheapest_worth;
}

static uint64_t fair_amount(const VhpParty *donor, const VhpParty *receiver,
                            unsigned tau)
{
    uint64_t low = 1;
    uint64_t high = vhp_party_wants(receiver);

    while (low < high) {
        uint64_t middle = high - (high - low) / 2;

        if (is_fairer(donor, receiver, middle, tau)) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

bool vhp_move_choose(VhpParty *const *parties, size_t count,
                     unsigned tau_percent, int64_t now_ms, VhpMove *move)
{
    VhpParty *receiver = NULL;
    VhpParty *donor = NULL;

    /* Compared as they would be after a move, lest a tiny weight block all. */
    for (size_t i = 0; i < count; i++) {
        if (may_receive(parties[i], now_ms) &&
            (!receiver ||
             compare_favour(parties[i], received(parties[i]) + 2, receiver,
                            received(receiver) + 2, tau_percent) < 0)) {
            receiver = parties[i];
        }
    }
    for (size_t i = 0; i < count && receiver; i++) {
        if (may_donate(parties[i], receiver, tau_percent, now_ms) &&
            (!donor || is_better_donor(parties[i], donor, tau_percent))) {
            donor = parties[i];
        }
    }
    if (!donor) {
        return false;
    }
    *move =
        (VhpMove){ donor, receiver, fair_amount(donor, receiver, tau_percent) };
    return true;
}
