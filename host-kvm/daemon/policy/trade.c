/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/trade.h"

#include "lib/arith.h"

#define FIRST_STEP 2
#define MAX_STEP 2048
#define MS_PER_FRAME 20
/* Of a pair's pages, how many may be on the way or lost */
#define RISK_PERCENT 4
/* A step has arrived if no more than one page in so many is lost. */
#define TOLERATED_LOSS_DIVISOR 32
#define FIRST_PAUSE_MS 1000
/* The first may be from before the raise, and the second before a drain. */
#define FAILURES_OF_A_MISS 3

uint64_t vhp_party_debt(const VhpParty *party)
{
    return vhp_excess(party->record.credited, party->usage.held);
}

static uint64_t risk_for(uint64_t donor_held, const VhpParty *receiver)
{
    uint64_t pages =
        donor_held + receiver->usage.held + vhp_party_debt(receiver);

    return vhp_max(pages * RISK_PERCENT / 100, FIRST_STEP + 1);
}

/* How many more pages may be risked on this receiver */
static uint64_t stake(const VhpParty *receiver)
{
    const VhpTrade *trade = &receiver->record.trade;

    return vhp_excess(risk_for(trade->donor_goal, receiver),
                      vhp_party_debt(receiver));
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

static int64_t deadline_ms(uint64_t frames, int64_t now_ms)
{
    return now_ms + VHP_STEP_TIMEOUT_MS + (int64_t)frames * MS_PER_FRAME;
}

bool vhp_trade_begin(const VhpMove *move, int64_t now_ms)
{
    VhpRecord *record = &move->receiver->record;
    uint64_t keeps = vhp_party_keeps(move->donor);
    uint64_t queued = move->donor->usage.held - keeps;
    uint64_t risk = risk_for(move->donor->usage.held, move->receiver);
    uint64_t frames =
        vhp_min(vhp_min(move->frames, record->step ?: FIRST_STEP),
                vhp_max(vhp_excess(risk, vhp_party_debt(move->receiver)), 1));

    if (queued && queued + frames > risk) {
        return false;
    }
    record->trade = (VhpTrade){
        .stage = VHP_STAGE_GIVE,
        .donor_tag = move->donor->record.tag,
        .deadline_ms = deadline_ms(queued + frames, now_ms),
        .frames = frames,
        .donor_goal = keeps - frames,
        .receiver_had = move->receiver->usage.held,
    };
    record->was_starved = true;
    vhp_party_set_budget(move->receiver, move->receiver->usage.held);
    vhp_party_set_budget(move->donor, keeps - frames);
    move->donor->record.giving = true;
    return true;
}

/* A slow donor costs its receivers a time-out, so it rests for longer. */
static void note_slow_donor(VhpRecord *donor, int64_t now_ms)
{
    if (now_ms >= donor->donate_after_ms) {
        donor->strikes++;
        donor->donate_after_ms = now_ms + pause_ms(donor->strikes + 2);
    }
}

static void note_gift(VhpRecord *receiver, uint64_t frames)
{
    receiver->credited =
        vhp_max(receiver->credited, receiver->trade.receiver_had) + frames;
}

static void note_miss(VhpParty *receiver, int64_t now_ms)
{
    VhpRecord *record = &receiver->record;

    record->step = 1;
    record->misses++;
    record->receive_after_ms =
        now_ms +
        (stake(receiver) ? pause_after_misses_ms(record) : VHP_LONG_PAUSE_MS);
}

static void await_donor(VhpParty *donor, VhpParty *receiver, int64_t now_ms)
{
    VhpTrade *trade = &receiver->record.trade;
    uint64_t given = vhp_excess(receiver->record.budget, trade->receiver_had);

    if (donor) {
        given = vhp_max(
            given, vhp_excess(trade->frames, vhp_excess(donor->usage.held,
                                                        trade->donor_goal)));
    }
    /*
     * Each raise ends the receiver's back-off, so it takes pages as they come.
     */
    vhp_party_set_budget(receiver, trade->receiver_had + given);
    if (donor && given < trade->frames) {
        if (now_ms < trade->deadline_ms) {
            return;
        }
        note_slow_donor(&donor->record, now_ms);
    }
    if (given) {
        note_gift(&receiver->record, given);
    }
    trade->stage = given ? VHP_STAGE_TAKE : VHP_STAGE_NONE;
    trade->frames = given;
    trade->receiver_failed = receiver->failures;
    trade->deadline_ms = deadline_ms(given, now_ms);
}

/* A miss that would cost the long pause gets the full time. */
static bool looked_in_vain(const VhpParty *receiver)
{
    return receiver->starved && stake(receiver) &&
           vhp_excess(receiver->failures,
                      receiver->record.trade.receiver_failed) >=
               FAILURES_OF_A_MISS;
}

static void judge_donor(VhpRecord *donor, uint64_t taken, bool arrived,
                        int64_t now_ms)
{
    /*
     * Count only the pages that arrive. Otherwise a donor could clear its debt
     * by reporting pages that it never gave.
     */
    donor->credited = vhp_excess(donor->credited, taken);
    if (!arrived) {
        /* Either may be at fault, so the next try prefers another donor. */
        donor->strikes++;
    } else if (now_ms >= donor->donate_after_ms) {
        donor->strikes = 0;
    }
}

static void await_receiver(VhpParty *donor, VhpParty *receiver,
                           VhpTradeTotals *totals, int64_t now_ms)
{
    VhpRecord *record = &receiver->record;
    VhpTrade *trade = &record->trade;
    uint64_t taken = vhp_min(
        vhp_excess(receiver->usage.held, trade->receiver_had), trade->frames);
    bool arrived =
        trade->frames - taken <= trade->frames / TOLERATED_LOSS_DIVISOR;

    if (taken < trade->frames && now_ms < trade->deadline_ms &&
        !looked_in_vain(receiver)) {
        return;
    }
    trade->stage = VHP_STAGE_NONE;
    totals->moved += taken;
    totals->vanished += trade->frames - taken;
    if (donor) {
        judge_donor(&donor->record, taken, arrived, now_ms);
    }
    if (arrived) {
        record->step = vhp_min(vhp_max(record->step, 2 * taken), MAX_STEP);
        record->misses = 0;
    } else {
        note_miss(receiver, now_ms);
    }
}

void vhp_trade_follow(VhpParty *donor, VhpParty *receiver,
                      VhpTradeTotals *totals, int64_t now_ms)
{
    if (receiver->record.trade.stage == VHP_STAGE_GIVE) {
        await_donor(donor, receiver, now_ms);
    } else {
        await_receiver(donor, receiver, totals, now_ms);
    }
}

void vhp_trade_abandon(VhpParty *party, int64_t now_ms)
{
    VhpRecord *record = &party->record;

    if (record->trade.stage == VHP_STAGE_GIVE) {
        note_gift(record, record->trade.frames);
    }
    if (record->trade.stage) {
        note_miss(party, now_ms);
    } else if (record->giving) {
        note_slow_donor(record, now_ms);
    }
    record->trade.stage = VHP_STAGE_NONE;
    record->giving = false;
}

void vhp_trade_forgive(VhpParty *party, uint64_t frames, int64_t now_ms)
{
    VhpRecord *record = &party->record;
    int64_t sooner_ms = now_ms + pause_after_misses_ms(record);

    if (frames && sooner_ms < record->receive_after_ms) {
        record->receive_after_ms = sooner_ms;
    }
    record->credited -= frames;
}
