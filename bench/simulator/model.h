/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A model of the host's kernel, by whole frames. Each VM's process is bound to
 * one node. It counts what the engine must never bring about.
 */
#ifndef SIM_MODEL_H
#define SIM_MODEL_H

#include "costs.h"
#include "engine/hooks.h"
#include "engine/kernel.h"

#define SIM_NODES 4
#define SIM_FRAME_SHIFT 21
#define SIM_FRAME_PAGES 512
#define SIM_FRAMES_PER_GIB UINT64_C(512)

/* In frames */
typedef struct SimNode {
    uint64_t total;
    /*
     * Free memory, and the part of it that is whole. Compaction gains nothing.
     */
    int64_t free;
    uint64_t free_huge;
    int64_t least_free; /* below zero, the OOM killer would have come */
} SimNode;

typedef struct SimHost {
    SimCosts costs;
    GRand *rand;
    SimNode nodes[SIM_NODES];
    /* How often a vacated huge page is broken up before anybody gets it */
    double loss;
    bool ksm_runs;
    uint64_t max_mappings;
} SimHost;

typedef struct SimFrame {
    uint16_t pages;
    bool huge;
    bool mergeable;
    bool merged; /* then it takes no memory */
    bool ballooned;
} SimFrame;

typedef struct SimProcess {
    VhpKernel kernel;
    SimHost *host;
    SimNode *node;
    SimFrame *frames;
    size_t nr_frames;
    size_t ksm_next;
    bool thp_blocked;

    int64_t cpu_ns; /* the engine's, in the kernel */
    uint64_t huge_frames;
    uint64_t mappings;
    uint64_t most_mappings;
    VhpDiscards discards;
    uint64_t collapse_calls;
    uint64_t refills; /* collapses that undid a balloon */
    uint64_t thp_blocks;
} SimProcess;

/* Its RAM starts empty and mergeable, as QEMU leaves it. */
void sim_process_init(SimProcess *process, SimHost *host, unsigned node,
                      size_t nr_frames);
void sim_process_clear(SimProcess *process);
VhpHooks sim_process_hooks(SimProcess *process);

static inline uint8_t *sim_address(size_t frame)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (uint8_t *)((UINT64_C(1) + frame) << SIM_FRAME_SHIFT);
}

/* What happens to a frame without the engine */
void sim_fault_in(SimProcess *process, size_t frame);
void sim_split(SimProcess *process, size_t frame);
void sim_balloon(SimProcess *process, size_t frame);

/*
 * KSM goes through so many mergeable frames, and finds each to be a duplicate.
 */
void sim_run_ksm(SimProcess *process, size_t frames);

#endif
