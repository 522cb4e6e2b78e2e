/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The engine manages one VM's host huge pages, from inside that VM's process.
 *
 * It knows no VMM, has no thread and takes no lock. Its carrier calls it for
 * one round at a time, always from the same thread, which must be free to
 * block. A round is one pass:
 *
 *   observe   exchange.h, answer.h, scan.h and loans.h update the frames' facts
 *   plan      memory.h classifies the frames that changed, and ranks them
 *   act       merge.h steers KSM, page-out.h swaps, promote.h collapses
 *   report    status.h sums up, and exchange.h tells the driver
 *   schedule  the next round is at the earliest deadline of those jobs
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
    bool has_news; /* there is something in these; the engine clears it */
    unsigned driver_room; /* how many messages to_driver may get */

    /* From the engine */
    VhpLayout *retired_layout; /* a reference that it is done with, or NULL */
    GQueue to_driver;
    GQueue to_daemon;
    VhpStatus status;
    int64_t earliest_ms; /* for the next round, even if there is news */
    int64_t latest_ms; /* for the next call, if there is none */
} VhpRound;

/* @kernel must outlive the engine. */
VhpEngine *vhp_engine_new(VhpKernel *kernel, const VhpHooks *hooks);

/* @now_ms is any clock that starts at zero or above and never goes back. */
void vhp_engine_round(VhpEngine *engine, int64_t now_ms, VhpRound *round);

/*
 * Without a daemon, most deadlines only serve to look for a sign of change. So
 * call this at vhp_round_due_ms(). If it returns false, no round is needed, and
 * it has moved that time on.
 */
bool vhp_engine_has_work(VhpEngine *engine, int64_t now_ms, VhpRound *round);

/* Restores the VMM's own advice. Returns the last layout, if there is one. */
VhpLayout *vhp_engine_free(VhpEngine *engine);

static inline int64_t vhp_round_due_ms(const VhpRound *round)
{
    return round->has_news ? round->earliest_ms : round->latest_ms;
}

static inline void vhp_queue_clear(GQueue *messages)
{
    g_queue_clear_full(messages, (GDestroyNotify)g_bytes_unref);
}

#endif
