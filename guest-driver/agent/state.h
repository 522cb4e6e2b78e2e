/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The agent's state. It has one thread, which sleeps until events.h has news
 * and then runs a round: observe.h takes in the driver's survey, and act.h and
 * prefault.h carry out what policy/ decides.
 */
#ifndef AGENT_STATE_H
#define AGENT_STATE_H

#include "policy/eager.h"
#include "policy/reserve.h"
#include "policy/supply.h"
#include "policy/trial.h"
#include "system.h"

/* The most CPU time of one round, and the period of work that has to poll */
#define ROUND_MS 1000

typedef struct EagerProcess {
    struct EagerProcess *next;
    uint64_t space;
    VhpEager progress;
} EagerProcess;

typedef struct Agent {
    VhpAgentSettings settings;
    bool verbose;
    uint32_t cpu_mhz;

    VhpGuest guest;
    VhpTracker tracker;
    /* Whether the driver answered the last round, and what it said */
    bool has_driver;
    uint64_t sequence;
    uint64_t mapping_changes;
    /* The interval between surveys, and a reason to make it the shortest */
    uint32_t survey_ms;
    bool needs_survey;
    int64_t advised_at_ms;
    /* The time up to which old measurements have been faded */
    int64_t faded_at_ms;
    VhpReserve reserve;
    CpuTimes cpu_times;
    unsigned busy_percent;
    EagerProcess *eager;
    VhpSupply supply;
    size_t left_waiting;
    int64_t promoted_at_ms;
    VhpBucket promotions;
    VhpCpuQuota cpu;
    /* After a collapse found no memory */
    VhpBackoff starved;
    uint64_t last_took_ns[VHP_OP_COUNT];
    size_t count_cursor;
    VhpTrials trials;
    bool warned_of_denial;
    /* By verdict, for the settings that stand in the way */
    int64_t quiet_until_ms[VHP_RANGE_VERDICT_COUNT];

    /* Within a round */
    bool new_survey;
    uint64_t cpu_from_ns;
    uint64_t cpu_until_ns;
} Agent;

#endif
