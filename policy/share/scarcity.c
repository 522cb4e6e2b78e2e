/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/share/scarcity.h"

#include "policy/arith.h"

#define FIRST_STEP 2
#define MAX_STEP 128
#define FIRST_HEADROOM 2
/* Of a pair's pages, how many may be on the way or lost */
#define RISK_PERCENT 4
#define FIRST_PAUSE_MS 1000
/* The first may be from before the raise, and the second before a drain. */
#define FAILURES_OF_A_MISS 3

uint64_t vhp_party_budget(const VhpParty *party)
{
    return party->record.budgeted ? party->record.budget : VHP_UNLIMITED;
}

static void set_budget(VhpParty *party, uint64_t frames)
{
    party->record.budgeted = true;
    party->record.budget = frames;
}

static uint64_t debt(const VhpParty *party)
{
    return vhp_excess(party->record.credited, party->usage.held);
}

/* How many more pages may be risked on this receiver */
static uint64_t stake(uint64_t donor_held, const VhpParty *receiver)
{
    uint64_t pages = donor_held + receiver->usage.held + debt(receiver);

    return vhp_excess(vhp_max(pages * RISK_PERCENT / 100, FIRST_STEP + 1),
                      debt(receiver));
}

static int64_t pause_ms(unsigned failures)
{
    return (int64_t)vhp_min((uint64_t)FIRST_PAUSE_MS << vhp_min(failures, 16),
                            VHP_LONG_PAUSE_MS);
}

/* A single miss is ordinary, and finding it out has taken long enough. */
static int64_t pause_after_misses_ms(const VhpRecord *receiver)
{
    return receiver->misses > 1 ? pause_ms(receiver->misses) : 0;
}

static VhpParty *find_role(VhpParty *const *parties, size_t count, VhpRole role)
{
    for (size_t i = 0; i < count; i++) {
        if (parties[i]->record.role == role) {
            return parties[i];
        }
    }
    return NULL;
}

static void begin_step(VhpScarcity *node, VhpParty *const *parties,
                       size_t count, const VhpMove *move, int64_t now_ms)
{
    VhpRecord *receiver = &move->receiver->record;
    uint64_t risk = stake(move->donor->usage.held, move->receiver);
    uint64_t step =
        vhp_min(receiver->step ? receiver->step : FIRST_STEP, vhp_max(risk, 1));

    node->phase = VHP_PHASE_GIVE;
    node->deadline_ms = now_ms + VHP_STEP_TIMEOUT_MS;
    node->frames = vhp_min(move->frames, step);
    node->donor_had = move->donor->usage.held;
    node->receiver_had = move->receiver->usage.held;

    /* Nobody else may pick the pages up on their way. */
    for (size_t i = 0; i < count; i++) {
        set_budget(parties[i], parties[i]->usage.held);
        parties[i]->record.headroom = 0;
    }
    move->donor->record.role = VHP_ROLE_DONOR;
    set_budget(move->donor, node->donor_had - node->frames);
    receiver->role = VHP_ROLE_RECEIVER;
    set_budget(move->receiver, node->receiver_had + node->frames);
}

static void end_step(VhpScarcity *node, VhpParty *const *parties, size_t count,
                     int64_t now_ms)
{
    node->phase = VHP_PHASE_HOLD;
    node->deadline_ms = now_ms + VHP_PROBE_INTERVAL_MS;
    for (size_t i = 0; i < count; i++) {
        VhpRecord *record = &parties[i]->record;

        /* At its budget, it cannot tell whether it is still starved. */
        if (record->role == VHP_ROLE_RECEIVER &&
            parties[i]->usage.held >= record->budget) {
            node->deadline_ms = now_ms;
        }
        record->role = VHP_ROLE_NONE;
    }
}

/* A slow donor costs everyone a time-out, so it rests for longer. */
static void note_slow_donor(VhpRecord *donor, int64_t now_ms)
{
    donor->strikes++;
    donor->donate_after_ms = now_ms + pause_ms(donor->strikes + 2);
}

static void note_gift(const VhpScarcity *node, VhpRecord *receiver,
                      uint64_t frames)
{
    receiver->credited =
        vhp_max(receiver->credited, node->receiver_had) + frames;
}

static void note_miss(uint64_t donor_held, VhpParty *receiver, int64_t now_ms)
{
    VhpRecord *record = &receiver->record;

    record->step = 1;
    record->misses++;
    record->receive_after_ms =
        now_ms + (stake(donor_held, receiver) ? pause_after_misses_ms(record) :
                                                VHP_LONG_PAUSE_MS);
}

/* Returns false if the step is over because the donor gave nothing. */
static bool await_donor(VhpScarcity *node, VhpParty *donor, VhpParty *receiver,
                        int64_t now_ms)
{
    uint64_t given =
        vhp_min(vhp_excess(node->donor_had, donor->usage.held), node->frames);

    if (given < node->frames && now_ms < node->deadline_ms) {
        return true;
    }
    if (given < node->frames) {
        note_slow_donor(&donor->record, now_ms);
        set_budget(donor, donor->usage.held);
    }
    if (!given) {
        return false;
    }
    note_gift(node, &receiver->record, given);

    /*
     * The raise ends the receiver's back-off. The page too many makes it say
     * whether it is still starved.
     */
    set_budget(receiver, node->receiver_had + node->frames + 1);
    node->frames = given;
    node->receiver_failed = receiver->failures;
    node->phase = VHP_PHASE_TAKE;
    node->deadline_ms = now_ms + VHP_STEP_TIMEOUT_MS;
    return true;
}

/* A miss that would cost the long pause gets the full time. */
static bool looked_in_vain(const VhpScarcity *node, const VhpParty *donor,
                           const VhpParty *receiver)
{
    return receiver->starved && stake(donor->usage.held, receiver) &&
           vhp_excess(receiver->failures, node->receiver_failed) >=
               FAILURES_OF_A_MISS;
}

/* Returns false once the step is over. */
static bool await_receiver(VhpScarcity *node, VhpParty *donor,
                           VhpParty *receiver, int64_t now_ms)
{
    VhpRecord *record = &receiver->record;
    uint64_t taken = vhp_min(
        vhp_excess(receiver->usage.held, node->receiver_had), node->frames);

    if (taken < node->frames && now_ms < node->deadline_ms &&
        !looked_in_vain(node, donor, receiver)) {
        return true;
    }
    /* Only what arrives counts, or a donor could pretend its debt away. */
    donor->record.credited = vhp_excess(donor->record.credited, taken);
    node->moved += taken;
    node->vanished += node->frames - taken;
    if (taken == node->frames) {
        record->step = vhp_min(2 * taken, MAX_STEP);
        record->misses = 0;
        if (now_ms >= donor->record.donate_after_ms) {
            donor->record.strikes = 0;
        }
        return false;
    }

    /* Either may be at fault, so the next try prefers another donor. */
    donor->record.strikes++;
    note_miss(donor->usage.held, receiver, now_ms);
    return false;
}

static bool continue_step(VhpScarcity *node, VhpParty *const *parties,
                          size_t count, int64_t now_ms)
{
    VhpParty *donor = find_role(parties, count, VHP_ROLE_DONOR);
    VhpParty *receiver = find_role(parties, count, VHP_ROLE_RECEIVER);

    if (!donor || !receiver) {
        return false;
    }
    if (node->phase == VHP_PHASE_GIVE) {
        return await_donor(node, donor, receiver, now_ms);
    }
    return await_receiver(node, donor, receiver, now_ms);
}

/* Pages that turn up with other VMs were not lost after all. */
static void forgive(VhpParty *const *parties, size_t count, int64_t now_ms)
{
    uint64_t found = 0;

    for (size_t i = 0; i < count; i++) {
        const VhpParty *party = parties[i];

        if (party->record.budgeted && !debt(party)) {
            found += vhp_excess(party->usage.held, party->record.last_held);
        }
    }
    for (size_t i = 0; i < count; i++) {
        VhpRecord *record = &parties[i]->record;
        uint64_t forgiven = vhp_min(found, debt(parties[i]));
        int64_t sooner_ms = now_ms + pause_after_misses_ms(record);

        if (forgiven && sooner_ms < record->receive_after_ms) {
            record->receive_after_ms = sooner_ms;
        }
        record->credited -= forgiven;
        found -= forgiven;
    }
}

/* Leaves each VM some room, and twice as much if it used up the last. */
static void probe(VhpParty *const *parties, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        VhpRecord *record = &parties[i]->record;
        uint64_t held = parties[i]->usage.held;

        if (held >= record->budget) {
            record->headroom = vhp_min(
                vhp_max(2 * record->headroom, FIRST_HEADROOM), VHP_MAX_FRAMES);
            set_budget(parties[i], held + record->headroom);
        }
    }
}

static void lift(VhpScarcity *node, VhpParty *const *parties, size_t count)
{
    node->phase = VHP_PHASE_PLENTY;
    for (size_t i = 0; i < count; i++) {
        parties[i]->record = (VhpRecord){ 0 };
    }
}

static void decide(VhpScarcity *node, VhpParty *const *parties, size_t count,
                   unsigned tau_percent, int64_t now_ms)
{
    VhpMove move;

    if (node->phase == VHP_PHASE_HOLD) {
        forgive(parties, count, now_ms);
    } else if (node->phase != VHP_PHASE_PLENTY) {
        if (continue_step(node, parties, count, now_ms)) {
            return;
        }
        end_step(node, parties, count, now_ms);
    }

    if (vhp_move_choose(parties, count, tau_percent, now_ms, &move)) {
        begin_step(node, parties, count, &move, now_ms);
    } else if (node->phase == VHP_PHASE_PLENTY) {
        return;
    } else if (now_ms - node->last_starved_ms >= VHP_CALM_MS) {
        lift(node, parties, count);
    } else if (now_ms >= node->deadline_ms) {
        probe(parties, count);
        node->deadline_ms = now_ms + VHP_PROBE_INTERVAL_MS;
    }
}

void vhp_scarcity_step(VhpScarcity *node, VhpParty *const *parties,
                       size_t count, bool ample, unsigned tau_percent,
                       int64_t now_ms)
{
    /* During a step, the free pages may be those that are on their way. */
    bool in_step =
        node->phase == VHP_PHASE_GIVE || node->phase == VHP_PHASE_TAKE;

    if (count < 2 || (ample && !in_step)) {
        lift(node, parties, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        VhpRecord *record = &parties[i]->record;

        /* A VM's next workload is not to pay for what the last one lost. */
        if (now_ms - record->last_wanted_ms >= VHP_LONG_PAUSE_MS) {
            record->credited = 0;
        }
        if (vhp_party_wants(parties[i])) {
            record->last_wanted_ms = now_ms;
            if (parties[i]->starved) {
                node->last_starved_ms = now_ms;
            }
        }
    }

    decide(node, parties, count, tau_percent, now_ms);

    for (size_t i = 0; i < count && node->phase != VHP_PHASE_PLENTY; i++) {
        VhpParty *party = parties[i];

        if (!party->record.budgeted) {
            set_budget(party, party->usage.held + FIRST_HEADROOM);
        }
        party->record.last_held = party->usage.held;
    }
}

bool vhp_scarcity_leave(const VhpScarcity *node, VhpParty *party,
                        int64_t now_ms)
{
    VhpRecord *record = &party->record;

    if (record->role == VHP_ROLE_RECEIVER) {
        if (node->phase == VHP_PHASE_GIVE) {
            note_gift(node, record, node->frames);
        }
        note_miss(node->donor_had, party, now_ms);
    } else if (record->role == VHP_ROLE_DONOR) {
        note_slow_donor(record, now_ms);
    }
    record->role = VHP_ROLE_NONE;
    record->budgeted = false;
    record->headroom = 0;
    return record->credited || record->strikes;
}
