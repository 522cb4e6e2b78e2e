/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent's state, and the steps of a round. */
#ifndef AGENT_AGENT_H
#define AGENT_AGENT_H

#include "guest/eager.h"
#include "guest/stock.h"
#include "guest/supply.h"
#include "system.h"

#define ROUND_MS 1000

typedef struct EagerProcess {
    struct EagerProcess *next;
    uint64_t space;
    VhpEager progress;
} EagerProcess;

typedef struct Agent {
    VhpSettings settings;
    bool verbose;
    uint32_t cpu_mhz;

    VhpGuest guest;
    VhpTracker tracker;
    uint64_t sequence;
    VhpStock stock;
    CpuTimes cpu_times;
    EagerProcess *eager;
    VhpSupply supply;
    size_t left_waiting;
    VhpBucket promotions;
    /* After a collapse found no memory */
    VhpBackoff starved;
    uint64_t last_took_ns[VHP_OP_COUNT];
    size_t count_cursor;
    bool warned_of_denial;
    /* By verdict, for the settings that stand in the way */
    int64_t quiet_until_ms[VHP_VERDICT_COUNT];

    /* Within a round. The driver is closed between them, so it can unload. */
    int driver;
    bool new_survey;
    uint64_t cpu_until_ns;
} Agent;

/* observe.c */

/* Takes over @settings, and forgets what depended on the old ones. */
void agent_configure(Agent *agent, const VhpSettings *settings);
void agent_clear(Agent *agent);

/* Opens the driver and takes in the news. Returns 0 or a negative errno. */
int agent_begin_round(Agent *agent);
void agent_end_round(Agent *agent);
bool agent_has_time(const Agent *agent);
bool agent_check_pressure(Agent *agent);

/* act.c */

/* Sets left_waiting to how many promotions still wait. */
void agent_promote(Agent *agent);
void agent_relieve_pressure(Agent *agent);

/* prefault.c */
void agent_prefault(Agent *agent);
void agent_forget_prefaults(Agent *agent);

#endif
