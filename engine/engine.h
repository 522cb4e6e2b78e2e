/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The engine manages one VM's host huge pages, from inside that VM's process.
 *
 * It knows no VMM, has no thread and takes no lock. Its carrier calls it for
 * one round at a time, always from the same thread, which must be free to
 * block. A round goes through these jobs:
 *
 *   exchange.h, answer.h  take in the guest's map and the daemon's heat
 *   scan.h                read the host's page tables, if that is due
 *   loans.h               work out what memory may be lent to the VM
 *   memory.h              judge each frame by engine/policy/, and make a plan
 *   merge.h               show KSM the cold frames
 *   promote.h             collapse and split, as the plan says
 *   status.h              sum up; then tell the driver and answer the daemon
 *
 * It reaches the kernel only through kernel.h, and the VMM only through
 * hooks.h.
 */
#ifndef VHP_ENGINE_H
#define VHP_ENGINE_H

#include "engine/status.h"

typedef struct VhpEngine VhpEngine;

/* Start it zeroed. The queues hold whole messages, as GBytes. */
typedef struct VhpRound {
    /* From the carrier */
    VhpInputs inputs;
    VhpLayout *layout; /* a reference to a new layout, or NULL */
    GQueue from_driver; /* the engine empties these two */
    GQueue from_daemon;
    unsigned driver_room; /* how many messages to_driver may get */

    /* From the engine */
    VhpLayout *retired_layout; /* a reference that it is done with, or NULL */
    GQueue to_driver;
    GQueue to_daemon;
    VhpStatus status;
    /* The next round must wait for the first, whatever happens meanwhile. */
    int64_t earliest_ms;
    int64_t latest_ms;
} VhpRound;

/* @kernel must outlive the engine. */
VhpEngine *vhp_engine_new(VhpKernel *kernel, const VhpHooks *hooks);

/* @now_ms is any clock that starts at zero or above and never goes back. */
void vhp_engine_round(VhpEngine *engine, int64_t now_ms, VhpRound *round);

/*
 * Restores the VMM's own advice. Returns the last layout's reference, if any.
 */
VhpLayout *vhp_engine_free(VhpEngine *engine);

static inline void vhp_queue_clear(GQueue *messages)
{
    g_queue_clear_full(messages, (GDestroyNotify)g_bytes_unref);
}

#endif
