/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The worker runs one round at a time, and rests between two. State that is
 * said to be the worker's needs no lock.
 *
 * Taking a frame from the kernel waits for RCU and for every CPU, which a busy guest
 * can hold up for minutes. Meanwhile a stand-in has the worker's state, and keeps
 * the maps going.
 */
#ifndef VIRTIO_HUGEPAGE_WORKER_H
#define VIRTIO_HUGEPAGE_WORKER_H

#include <linux/jiffies.h>
#include <linux/minmax.h>

typedef void vh_round_func(void);
/* Returns the jiffies until it should run again. */
typedef unsigned long vh_stand_in_func(void);

int vh_worker_init(void);
void vh_worker_exit(void);

/* From now on, @round is called whenever one is due. */
void vh_worker_start(vh_round_func *round, vh_stand_in_func *stand_in);
/* Waits for the round that is under way. */
void vh_worker_stop(void);

/*
 * A round calls this to ask for the next one within @interval. No kick brings it
 * sooner than @rest. Both are in jiffies.
 */
void vh_worker_schedule(unsigned long rest, unsigned long interval);
/* Or this, to have no more. */
void vh_worker_retire(void);

/*
 * A round puts these around a wait for other CPUs, with the memory locked. Between
 * them it must leave the worker's state alone, and afterwards frames may have changed.
 */
void vh_worker_begin_wait(void);
void vh_worker_end_wait(void);

/* Asks for a round as soon as the rest is over. Any context may. */
void vh_kick(void);
/* The same for a caller that may hold the scheduler's or a workqueue's locks */
void vh_kick_later(void);

/* Measures the CPU time of a short job. */
struct vh_stopwatch {
	u64 wall_ns;
	u64 runtime_ns;
};

struct vh_stopwatch vh_start_stopwatch(void);
u64 vh_read_stopwatch(struct vh_stopwatch start);

#endif
