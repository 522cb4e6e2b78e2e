/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One step of pages from a donor to a receiver. A page that is given up may be
 * lost to the host, so steps start small, and each must arrive before the
 * receiver's next sets out.
 */
#ifndef VHP_TRADE_H
#define VHP_TRADE_H

#include "policy/donor.h"

/*
 * The donor has this long to release the pages, and a little more for each. The
 * receiver then has as long, or three attempts, to take them.
 */
#define VHP_STEP_TIMEOUT_MS 8000
/* The pause after too many pages were lost, and the longest of any */
#define VHP_LONG_PAUSE_MS 600000

/* A node's counters */
typedef struct VhpTradeTotals {
    uint64_t moved;
    uint64_t vanished;
} VhpTradeTotals;

static inline void vhp_party_set_budget(VhpParty *party, uint64_t frames)
{
    party->record.budgeted = true;
    party->record.budget = frames;
}

/* The pages that were given up for it, and that it does not hold */
uint64_t vhp_party_debt(const VhpParty *party);

/* The donor must have a tag. Returns false if it has enough to do already. */
bool vhp_trade_begin(const VhpMove *move, int64_t now_ms);

/* Takes in the two parties' figures. @donor is NULL if it has left. */
void vhp_trade_follow(VhpParty *donor, VhpParty *receiver,
                      VhpTradeTotals *totals, int64_t now_ms);

/* Whatever @party is in the middle of counts against it. */
void vhp_trade_abandon(VhpParty *party, int64_t now_ms);

/* Notes that @frames of the party's lost pages have turned up. */
void vhp_trade_forgive(VhpParty *party, uint64_t frames, int64_t now_ms);

#endif
