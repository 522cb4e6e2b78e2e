/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A host in simulated time: the real engine in each VM, and the daemon's real
 * policy. The carriers and the daemon keep the real ones' delays.
 *
 * Only the kernel's work takes simulated time, so a seed fixes a run. What our
 * own code takes is measured on this machine, and added up beside it.
 */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include "costs.h"
#include "engine/engine.h"
#include "guest.h"
#include "policy/division.h"

#define SIM_FRAMES_PER_GIB UINT64_C(512)

typedef struct SimVm {
    FakeKernel process;
    SimGuest guest;
    int64_t sample_at_ms;
    int64_t watch_at_ms;
    VhpSigns signs;
    size_t ksm_next;

    /* The carrier */
    VhpEngine *engine;
    VhpRound round;
    bool kicked;
    int64_t report_after_ms;
    bool has_status;

    /* The daemon's */
    GBytes *last_report;
    VhpLinkReport report;
    VhpVmNode nodes[FAKE_NODES];
    VhpClaim claim;
    GBytes *last_grant;
    uint64_t budgets_granted;
} SimVm;

typedef struct SimWorld {
    FakeMachine host;
    GPtrArray *vms;
    int64_t now_ms;
    uint64_t max_mappings;
    bool ksm_runs;
    size_t ksm_frames_per_second; /* in each VM */

    /* Zero is for a host without the daemon. */
    uint64_t cpu_permille;
    VhpScarcity scarcity[FAKE_NODES];
    int64_t daemon_due_ms;

    /* Native, with the model's own code */
    int64_t engines_cpu_ns;
    int64_t daemon_cpu_ns;
} SimWorld;

/* Each node has @node_gib, all of it free and whole. */
SimWorld *sim_world_new(const FakeCosts *costs, uint32_t seed,
                        uint64_t node_gib);
void sim_world_free(SimWorld *world);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SimWorld, sim_world_free)

/* It has no memory yet, and its guest has only free frames. */
SimVm *sim_add_vm(SimWorld *world, unsigned node, uint64_t gib);

/* The guest has long had a huge page there. */
void sim_allocate(SimVm *vm, size_t frame, bool used);

size_t sim_huge_frames(const SimVm *vm);

void sim_run(SimWorld *world, int64_t ms);

#endif
