/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Who gives huge pages to whom when the host has none left, after HPRM: the
 * most favoured VM to the least favoured, if that makes the two fairer.
 *
 * A pair is judged by its own figures alone, so that what a third VM claims to
 * hold cannot stop a fair move.
 */
#ifndef VHP_DONOR_H
#define VHP_DONOR_H

#include <stdbool.h>

#include "lib/share.h"

typedef enum VhpStage {
    VHP_STAGE_NONE,
    VHP_STAGE_GIVE, /* waiting for the donor */
    VHP_STAGE_TAKE, /* waiting for the receiver */
} VhpStage;

/*
 * Pages on their way. A receiver has one trade at a time, a donor any number.
 */
typedef struct VhpTrade {
    VhpStage stage;
    uint64_t donor_tag;
    int64_t deadline_ms;
    uint64_t frames;
    /*
     * What the donor holds once it has served this trade, and those before it
     */
    uint64_t donor_goal;
    uint64_t receiver_had;
    uint64_t receiver_failed;
} VhpTrade;

/* What the policy remembers of a party. Zeroed at first. */
typedef struct VhpRecord {
    uint64_t budget; /* counts only while the node is scarce */
    bool budgeted;
    uint64_t headroom;
    uint64_t last_held;
    /* What it would hold if it had kept every page handed to it */
    uint64_t credited;
    int64_t last_wanted_ms;
    /* As a receiver */
    VhpTrade trade;
    bool was_starved; /* at its budget, it cannot tell whether it still is */
    uint64_t step;
    unsigned misses;
    int64_t receive_after_ms;
    /* As a donor */
    uint64_t tag; /* by which trades know it, or zero */
    bool giving; /* it must come down to its budget */
    unsigned strikes;
    int64_t donate_after_ms;
} VhpRecord;

/* One VM on one node */
typedef struct VhpParty {
    VhpUsage usage;
    uint32_t cheapest_worth;
    uint64_t failures; /* of its promotions, since it started */
    bool starved;
    bool irrevocable;
    VhpRecord record;
} VhpParty;

typedef struct VhpMove {
    VhpParty *donor;
    VhpParty *receiver;
    uint64_t frames; /* the most that still makes the two fairer */
} VhpMove;

/* The frames that it could use beyond those that it holds */
uint64_t vhp_party_wants(const VhpParty *party);

/* What it holds, less what it has promised to give */
uint64_t vhp_party_keeps(const VhpParty *party);

/* Returns false if no move is worth making now. */
bool vhp_move_choose(VhpParty *const *parties, size_t count,
                     unsigned tau_percent, int64_t now_ms, VhpMove *move);

#endif
