/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "gate.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/text.h"

/*
 * The engine's thread has its own table of descriptors, so no eventfd can wake
 * it. QEMU does not use this signal, and its default action is to do nothing.
 */
#define WAKE_SIGNAL SIGURG

static atomic_bool is_open;
/* The gate stays open until the engine has gone, since it may hold a claim. */
static atomic_bool standing_down;
/* Threads that wait for the round to end. It changes under the lock. */
static atomic_uint waiters;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_engine;
    pid_t engine_thread; /* zero unless it listens for WAKE_SIGNAL */
    bool has_news; /* since the last round began */
    bool in_round;
    uintptr_t claim_start;
    uintptr_t claim_end; /* zero while there is no claim */
    unsigned discards_under_way;
} gate = { .lock = PTHREAD_MUTEX_INITIALIZER,
           .changed = PTHREAD_COND_INITIALIZER };

static VhpShared shared;
static VhpDiscards discards; /* under the lock too */

bool vhp_gate_is_open(void)
{
    return atomic_load_explicit(&is_open, memory_order_relaxed);
}

/*
 * With -daemonize, QEMU forks before it has RAM. Any later child has no engine.
 */
static void close_in_child(void)
{
    if (gate.has_engine) {
        is_open = false;
    }
}

void vhp_gate_open(void)
{
    pthread_atfork(NULL, NULL, close_in_child);
    is_open = true;
}

VhpShared *vhp_gate_lock(void)
{
    pthread_mutex_lock(&gate.lock);
    return &shared;
}

void vhp_gate_unlock(void)
{
    pthread_mutex_unlock(&gate.lock);
}

void vhp_gate_note_change(void)
{
    if (gate.engine_thread && !gate.has_news) {
        tgkill(getpid(), gate.engine_thread, WAKE_SIGNAL);
    }
    gate.has_news = true;
}

static void await_change(void)
{
    pthread_cond_wait(&gate.changed, &gate.lock);
}

static void announce_and_unlock(void)
{
    pthread_cond_broadcast(&gate.changed);
    vhp_gate_unlock();
}

/* Returns whether this is the first reason. Only that one is logged. */
static bool begin_standing_down(const char *reason)
{
    if (atomic_exchange(&standing_down, true)) {
        return false;
    }
    fprintf(stderr, "virtio-hugepage-run: standing down: %s\n", reason);
    return true;
}

void vhp_gate_stand_down(const char *reason)
{
    if (!begin_standing_down(reason)) {
        return;
    }
    vhp_gate_lock();
    gate.has_news = false;
    vhp_gate_note_change();
    while (gate.has_engine) {
        await_change();
    }
    is_open = false;
    vhp_gate_unlock();
}

bool vhp_gate_is_standing_down(void)
{
    return standing_down;
}

void vhp_gate_await_engine(void)
{
    waiters++;
    while (gate.in_round) {
        await_change();
    }
    waiters--;
    pthread_cond_broadcast(&gate.changed);
}

void vhp_gate_begin_discard(const void *host, size_t size)
{
    gate.discards_under_way++;
    while ((uintptr_t)host < gate.claim_end &&
           gate.claim_start < (uintptr_t)host + size) {
        await_change();
    }
}

void vhp_gate_end_discard(const void *host, size_t size)
{
    if (!vhp_ram_is_incoming(&shared.map)) {
        vhp_discards_note(&discards, host, size, VHP_FRAME_SHIFT);
    }
    gate.discards_under_way--;
}

bool vhp_gate_admit_engine(void)
{
    bool admitted;

    vhp_gate_lock();
    admitted = !gate.has_engine && !standing_down;
    gate.has_engine |= admitted;
    vhp_gate_unlock();
    return admitted;
}

void vhp_gate_dismiss_engine(void)
{
    vhp_gate_lock();
    gate.has_engine = false;
    gate.engine_thread = 0;
    announce_and_unlock();
}

void vhp_gate_give_up(const char *reason)
{
    begin_standing_down(reason);
    is_open = false;
    vhp_gate_dismiss_engine();
}

int vhp_gate_listen(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, WAKE_SIGNAL);
    vhp_gate_lock();
    gate.engine_thread = gettid();
    vhp_gate_unlock();
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

bool vhp_gate_take_news(int fd)
{
    struct signalfd_siginfo info;

    return read(fd, &info, sizeof(info)) > 0;
}

bool vhp_gate_begin_round(VhpShared *copy)
{
    vhp_gate_lock();
    while (waiters) {
        await_change();
    }
    gate.in_round = true;
    gate.has_news = false;
    vhp_ram_copy(&copy->map, &shared.map);
    copy->pinned_bytes = shared.pinned_bytes;
    copy->vdpa = shared.vdpa;
    copy->locked = shared.locked;
    copy->advice_replaced = shared.advice_replaced;
    shared.advice_replaced = false;
    vhp_gate_unlock();
    return !standing_down;
}

void vhp_gate_end_round(void)
{
    vhp_gate_lock();
    gate.in_round = false;
    announce_and_unlock();
}

static bool claim(void *unused, void *host, size_t size)
{
    bool granted;

    vhp_gate_lock();
    granted = !gate.discards_under_way;
    gate.claim_start = (uintptr_t)host;
    gate.claim_end = granted ? gate.claim_start + size : 0;
    vhp_gate_unlock();
    return granted;
}

static void release(void *unused)
{
    vhp_gate_lock();
    gate.claim_end = 0;
    announce_and_unlock();
}

static void drain_discards(void *unused, VhpDiscardFunc *func, void *data)
{
    vhp_gate_lock();
    vhp_discards_drain(&discards, func, data);
    vhp_gate_unlock();
}

static bool should_stop(void *unused)
{
    return waiters || standing_down;
}

VhpHooks vhp_gate_hooks(void)
{
    return (
        VhpHooks){ claim, release, drain_discards, should_stop, NULL, NULL };
}
