/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the engine asks of its carrier, the code that runs it inside a VMM. The
 * engine's thread calls these in the middle of a round.
 */
#ifndef VHP_HOOKS_H
#define VHP_HOOKS_H

#include "engine/discards.h"

/* Trace points. A carrier gives all of them, or no table. */
typedef struct VhpTracer {
    void (*scan)(uint64_t frames, int64_t cpu_ns);
    void (*window)(uint64_t first, uint64_t count, void *host);
    void (*block_thp)(void *host, bool blocked);
    void (*promote)(void *host, unsigned worth, int ret);
    void (*demote)(void *host, unsigned worth, int recipient, int ret);
    void (*merge)(void *host, size_t frames, bool mergeable);
    void (*guest_map)(uint32_t runs);
    void (*host_map)(uint32_t runs, uint16_t flags);
    void (*reject)(const char *why);
} VhpTracer;

#define VHP_TRACE(tracer, point, ...)                                          \
    ((tracer) ? (tracer)->point(__VA_ARGS__) : (void)0)

typedef struct VhpHooks {
    /*
     * Makes any discard of the range wait until release(). It fails, without
     * waiting, while a discard is under way. There is one claim at a time.
     */
    bool (*claim)(void *opaque, void *host, size_t size);
    void (*release)(void *opaque);
    /*
     * Calls vhp_discards_drain() on the log of guest RAM that has gone back to
     * the host, as to a balloon. An incoming migration's own discards are not
     * in the log, since the migration fills those pages again.
     */
    void (*drain_discards)(void *opaque, VhpDiscardFunc *func, void *data);
    /* Asked between slow operations, so that a round can be cut short */
    bool (*should_stop)(void *opaque);
    void *opaque;
    const VhpTracer *tracer;
} VhpHooks;

#endif
