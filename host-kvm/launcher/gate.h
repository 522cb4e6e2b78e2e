/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * All that QEMU's threads share with the engine's, and the two ways in which
 * they wait for it. A discard waits only for a claim on its own range. A change
 * to a block itself, which is rare, cuts the engine's round short and waits for
 * that.
 *
 * Nothing allocates under the lock, since a malloc() may call madvise().
 */
#ifndef VHP_GATE_H
#define VHP_GATE_H

#include "engine/hooks.h"
#include "ram-map.h"

typedef struct VhpShared {
    VhpRamMap map;
    uint64_t pinned_bytes; /* mapped for a device's DMA */
    bool vdpa;
    bool locked;
    /* QEMU has replaced our advice since the engine last looked. */
    bool advice_replaced;
} VhpShared;

/*
 * False before the library has started, after it has stood down, and in a child
 */
bool vhp_gate_is_open(void);
void vhp_gate_open(void);

/* Logs the reason, and waits until the engine has put QEMU's advice back. */
void vhp_gate_stand_down(const char *reason);

VhpShared *vhp_gate_lock(void);
void vhp_gate_unlock(void);

/* Wakes the engine for a round. Call it with the lock, after a change. */
void vhp_gate_note_change(void);

/* These need the lock, and let go of it while they wait. */
void vhp_gate_await_engine(void);
void vhp_gate_begin_discard(const void *host, size_t size);
void vhp_gate_end_discard(const void *host, size_t size);

/* The engine's side */

/* Returns false if it has a thread already. Call it before starting one. */
bool vhp_gate_admit_engine(void);
/* Stands down for an engine that was admitted, but cannot start. */
void vhp_gate_give_up(const char *reason);
void vhp_gate_dismiss_engine(void);
bool vhp_gate_is_standing_down(void);

/*
 * The first returns a descriptor that becomes readable on a change, or -1. The
 * second returns whether there has been one.
 */
int vhp_gate_listen(void);
bool vhp_gate_take_news(int fd);

/* Blocks stay as in @copy until the round ends. Returns whether to go on. */
bool vhp_gate_begin_round(VhpShared *copy);
void vhp_gate_end_round(void);

VhpHooks vhp_gate_hooks(void);

#endif
