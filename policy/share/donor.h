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

#include "policy/share/share.h"

typedef enum VhpRole {
    VHP_ROLE_NONE,
    VHP_ROLE_DONOR,
    VHP_ROLE_RECEIVER,
} VhpRole;

/* What the policy remembers of a party. Zeroed at first. */
typedef struct VhpRecord {
    VhpRole role;
    uint64_t budget; /* counts only while the node is scarce */
    bool budgeted;
    uint64_t headroom;
    uint64_t last_held;
    /* What it would hold if it had kept every page handed to it */
    uint64_t credited;
    int64_t last_wanted_ms;
    /* As a receiver */
    uint64_t step;
    unsigned misses;
    int64_t receive_after_ms;
    /* As a donor */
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

/* Returns false if no move is worth making now. */
bool vhp_move_choose(VhpParty *const *parties, size_t count,
                     unsigned tau_percent, int64_t now_ms, VhpMove *move);

#endif
