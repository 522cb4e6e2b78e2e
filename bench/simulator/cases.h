/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The experiments. The benchmark runs them large, and the tests small. */
#ifndef SIM_CASES_H
#define SIM_CASES_H

#include "world.h"

/* Of one VM without the daemon, 60% of whose hot heap is split at once */
typedef struct SimRecovery {
    double noticed_s;
    double repaired_s; /* to 99% */
    double copying_s; /* the bare copies, at the VM's share of a CPU */
    double frames_per_call;
    double native_cpu_s;
} SimRecovery;

/*
 * With @rest_split, the memory beside the heap is idle base pages that stay so.
 */
SimRecovery sim_recover(SimWorld *world, uint64_t gib, uint64_t heap_mib,
                        bool rest_split);

/* Of one VM with 30% of its frames cold at random, once KSM has been steered */
typedef struct SimSteering {
    uint64_t hot_shown; /* the most at any time */
    double cold_shown;
    uint64_t mappings;
    double steered_s;
    uint64_t unmerged_by_a_backup;
} SimSteering;

SimSteering sim_steer(SimWorld *world, uint64_t gib);

/* Of VMs on a full node, all of whose merged memory turns hot at once */
typedef struct SimPressure {
    uint64_t unmerged;
    double least_free; /* as a share of the node */
} SimPressure;

SimPressure sim_press(SimWorld *world, unsigned nr_vms, uint64_t gib);

/* Of a host whose first node is short of huge pages */
typedef struct SimSharing {
    double first_error; /* of the VM that is furthest from its fair share */
    double error; /* after 120 s */
    double fair_after_s; /* until it is 5%, or below zero */
    double moved_gib; /* until they are fair, or for two minutes */
    double moving; /* the share of the node's huge pages, in the next minute */
    double lost;
    /* Budgets, blocks and demotions on the other nodes */
    uint64_t others_touched;
    double newcomer_huge; /* of a VM that starts on one of those */
    /* In CPUs, over a minute in the end */
    double kernel_cpus;
    double native_cpus;
} SimSharing;

/*
 * Each node gets a VM of each of the sizes, in a random order. The first has
 * huge pages for @supply_percent of their memory.
 */
SimSharing sim_share(SimWorld *world, const unsigned *gibs, size_t count,
                     unsigned supply_percent);

#endif
