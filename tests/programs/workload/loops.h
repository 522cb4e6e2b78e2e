/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The threads that keep using memory between commands */
#ifndef WORKLOAD_LOOPS_H
#define WORKLOAD_LOOPS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define READ_PAUSE_US 100000

typedef struct Loop {
    void *(*func)(void *loop);
    pthread_t thread;
    atomic_bool on;
} Loop;

extern Loop churning, touching, contending, pulsing;
extern atomic_ulong once_laps, once_huge_pages;
/* Zero until somebody asks, so that nobody else pays for the clock */
extern _Atomic uint64_t longest_stall;

void set_loop(Loop *loop, bool on);

/* The hot reader's thread */
void *read_hot_regions(void *unused);

#endif
