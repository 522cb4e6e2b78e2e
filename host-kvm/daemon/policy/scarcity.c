/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/scarcity.h"

#include "lib/arith.h"

#define FIRST_HEADROOM 2
/* On one node. It bounds a round's work. */
#define MAX_TRADES 64

/* One call's arguments */
typedef struct Market {
    VhpScarcity *node;
    VhpParty *const *parties;
    size_t count;
    int64_t now_ms;
} Market;

#define FOREACH_PARTY(party, market)                                           \
    for (VhpParty *const *at_ = (market)->parties, *party;                     \
         at_ < (market)->parties + (market)->count && (party = *at_); at_++)

uint64_t vhp_party_budget(const VhpParty *party)
{
    return party->record.budgeted ? party->record.budget : VHP_UNLIMITED;
}

bool vhp_party_is_involved(const VhpParty *party)
{
    return party->usage.held || party->usage.demand || party->record.budgeted;
}

static VhpParty *donor_of(const Market *market, const VhpParty *receiver)
{
    FOREACH_PARTY(party, market) {
        if (party->record.tag == receiver->record.trade.donor_tag) {
            return party;
        }
    }
    return NULL;
}

/* A donor's budget is the lowest goal that is still open. */
static void renew_donors(const Market *market)
{
    FOREACH_PARTY(party, market) {
        if (party->record.giving) {
            party->record.giving = false;
            vhp_party_set_budget(party, party->usage.held);
        }
    }
    FOREACH_PARTY(party, market) {
        const VhpTrade *trade = &party->record.trade;
        VhpParty *donor =
            trade->stage == VHP_STAGE_GIVE ? donor_of(market, party) : NULL;

        if (donor) {
            donor->record.giving = true;
            vhp_party_set_budget(
                donor, vhp_min(donor->record.budget, trade->donor_goal));
        }
    }
}

/* Returns how many go on. */
static unsigned follow_trades(const Market *market)
{
    unsigned open = 0;

    FOREACH_PARTY(party, market) {
        if (party->record.trade.stage) {
            vhp_trade_follow(donor_of(market, party), party,
                             &market->node->totals, market->now_ms);
            open += party->record.trade.stage != VHP_STAGE_NONE;
        }
    }
    renew_donors(market);
    return open;
}

/* Nobody else may pick pages up on their way. */
static void freeze(const Market *market)
{
    market->node->phase = VHP_PHASE_TRADE;
    market->node->probe_at_ms = market->now_ms + VHP_PROBE_INTERVAL_MS;
    FOREACH_PARTY(party, market) {
        vhp_party_set_budget(party, party->usage.held);
        party->record.headroom = party->record.tag = 0;
        party->record.was_starved |= party->starved;
    }
}

/* Returns how many are open afterwards. */
static unsigned begin_trades(const Market *market, unsigned open,
                             unsigned tau_percent)
{
    VhpMove move;

    for (; open < MAX_TRADES &&
           vhp_move_choose(market->parties, market->count, tau_percent,
                           market->now_ms, &move);
         open++) {
        if (market->node->phase != VHP_PHASE_TRADE) {
            freeze(market);
        }
        move.donor->record.tag =
            move.donor->record.tag ?: ++market->node->last_tag;
        /* Others would have to get back later what they gave in its place. */
        if (!vhp_trade_begin(&move, market->now_ms)) {
            break;
        }
    }
    return open;
}

/* Pages that turn up with other VMs were not lost after all. */
static void forgive(const Market *market)
{
    uint64_t found = 0;

    FOREACH_PARTY(party, market) {
        if (party->record.budgeted && !vhp_party_debt(party)) {
            found += vhp_excess(party->usage.held, party->record.last_held);
        }
    }
    FOREACH_PARTY(party, market) {
        uint64_t forgiven = vhp_min(found, vhp_party_debt(party));

        vhp_trade_forgive(party, forgiven, market->now_ms);
        found -= forgiven;
    }
}

/* Leaves a VM some room, and twice as much if it used up the last. */
static void probe_supply(VhpParty *party)
{
    VhpRecord *record = &party->record;

    record->was_starved = false;
    if (party->usage.held >= record->budget) {
        record->headroom = vhp_min(
            vhp_max(2 * record->headroom, FIRST_HEADROOM), VHP_MAX_FRAMES);
        vhp_party_set_budget(party, party->usage.held + record->headroom);
    }
}

/*
 * During trades, a VM that comes to want pages gets one try, to show that it
 * can use them.
 */
static void probe_need(VhpParty *party)
{
    VhpRecord *record = &party->record;

    if (record->tag || record->was_starved || !vhp_party_wants(party)) {
        return;
    }
    if (!record->headroom) {
        probe_supply(party);
    } else {
        record->was_starved =
            party->starved || party->usage.held >= record->budget;
    }
}

static void probe(const Market *market)
{
    market->node->probe_at_ms = market->now_ms + VHP_PROBE_INTERVAL_MS;
    FOREACH_PARTY(party, market) {
        if (market->node->phase == VHP_PHASE_TRADE) {
            probe_need(party);
        } else {
            probe_supply(party);
        }
    }
}

static void lift(const Market *market)
{
    market->node->phase = VHP_PHASE_PLENTY;
    FOREACH_PARTY(party, market) {
        party->record = (VhpRecord){ 0 };
    }
}

static void decide(const Market *market, unsigned tau_percent)
{
    VhpScarcity *node = market->node;

    if (node->phase == VHP_PHASE_HOLD) {
        forgive(market);
    }
    if (begin_trades(market, follow_trades(market), tau_percent)) {
        node->last_starved_ms = market->now_ms;
    } else if (node->phase == VHP_PHASE_TRADE) {
        node->phase = VHP_PHASE_HOLD;
    } else if (node->phase == VHP_PHASE_HOLD &&
               market->now_ms - node->last_starved_ms >= VHP_CALM_MS) {
        lift(market);
    }
    if (node->phase != VHP_PHASE_PLENTY &&
        market->now_ms >= node->probe_at_ms) {
        probe(market);
    }
}

/* Free pages may be those that are on their way. */
static bool has_ample_supply(const Market *market, VhpFreeMemory memory)
{
    FOREACH_PARTY(party, market) {
        const VhpTrade *trade = &party->record.trade;
        uint64_t pages = trade->stage ? trade->frames << memory.frame_order : 0;

        memory.pages_in_frames = vhp_excess(memory.pages_in_frames, pages);
    }
    return vhp_free_memory_is_ample(&memory);
}

static void note_wants(const Market *market, VhpParty *party)
{
    VhpRecord *record = &party->record;

    /* A VM's next workload is not to pay for what the last one lost. */
    if (market->now_ms - record->last_wanted_ms >= VHP_LONG_PAUSE_MS) {
        record->credited = 0;
    }
    if (!vhp_party_wants(party)) {
        record->was_starved = false;
        return;
    }
    record->last_wanted_ms = market->now_ms;
    if (party->starved) {
        market->node->last_starved_ms = market->now_ms;
    }
}

void vhp_scarcity_step(VhpScarcity *node, VhpParty *const *parties,
                       size_t count, const VhpFreeMemory *free_memory,
                       unsigned tau_percent, int64_t now_ms)
{
    const Market market = { node, parties, count, now_ms };

    if (count < 2 || has_ample_supply(&market, *free_memory)) {
        lift(&market);
        return;
    }
    FOREACH_PARTY(party, &market) {
        note_wants(&market, party);
    }
    decide(&market, tau_percent);
    if (node->phase == VHP_PHASE_PLENTY) {
        return;
    }
    FOREACH_PARTY(party, &market) {
        if (!party->record.budgeted) {
            probe_supply(party);
        }
        party->record.last_held = party->usage.held;
    }
}

bool vhp_scarcity_leave(VhpParty *party, int64_t now_ms)
{
    VhpRecord *record = &party->record;

    vhp_trade_abandon(party, now_ms);
    record->budgeted = record->was_starved = false;
    record->budget = record->headroom = record->tag = 0;
    return record->credited || record->strikes;
}
