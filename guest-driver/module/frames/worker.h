/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Runs the driver's two works, and decides when.
 *
 * A round exchanges maps with the host, scans the frames and samples heat. Tending
 * follows a round if there are frames to book or to move. It is a separate work because
 * taking a frame from the kernel waits for RCU and for every CPU, which a busy guest can
 * hold up for minutes, and the rounds must go on meanwhile.
 *
 * There is no tick. A round comes after a kick, or at the earliest deadline that a job has
 * named. Each round forgets all deadlines, and the jobs name those that still matter.
 */
#ifndef VIRTIO_HUGEPAGE_WORKER_H
#define VIRTIO_HUGEPAGE_WORKER_H

#include <linux/jiffies.h>
#include <linux/moduleparam.h>
#include <linux/workqueue.h>

#include "frames/credit.h"

/* How long one job may run before the other jobs and the maps get their turn */
#define VH_TURN		(HZ / 10)
/* How long a mechanism stays on after the last need for it */
#define VH_LINGER	(10 * HZ)

struct vh_works {
	/* Returns the least time until the next round, in jiffies. */
	unsigned long (*round)(void);
	void (*tend)(void);
};

int vh_worker_init(void);
void vh_worker_exit(void);

void vh_worker_start(const struct vh_works *works);
/* Waits for the works that are running. */
void vh_worker_stop(void);
/* Stops without waiting, so that a work can call it. */
void vh_worker_retire(void);

/* Guards the table of frames and the state of all jobs. */
void vh_lock(void);
void vh_unlock(void);

/* Asks for a round as soon as possible. Any context may call it. */
void vh_kick(void);
/* The same for a caller that may hold the scheduler's or a workqueue's locks */
void vh_kick_later(void);
/* Asks for a round at @when, but no sooner than a second after the last one began. */
void vh_round_at(unsigned long when);
void vh_queue_tending(void);
/* Runs a short work on the driver's workqueue. */
void vh_queue_work(struct work_struct *work);

/* Returns whether @when has come. If it has not, there will be a round then. */
static inline bool vh_is_due(unsigned long when)
{
	if (time_after_eq(jiffies, when))
		return true;
	vh_round_at(when);
	return false;
}

/* Zeroed, it is off. */
struct vh_switch {
	bool is_on;
	/* Zero while it is needed */
	unsigned long off_at;
};

/* Turns the switch on while it is @needed, and off VH_LINGER later. Returns its state. */
bool vh_linger(struct vh_switch *state, bool needed);

/*
 * Long loops call vh_pace() under vh_lock(). It sleeps once the current slice of CPU time
 * is over. cond_resched() would not do: it yields only when the scheduler asks for the CPU.
 */
bool vh_slice_is_over(void);
void vh_pace(void);
/* Leaves most of a slice for a call that cannot be interrupted. */
void vh_pace_before_long_call(void);

/*
 * Whether @credit, which is a cap on one job, and the driver's own credit both have CPU
 * time left. If not, there will be a round when they do. @credit may be NULL.
 */
bool vh_has_credit(struct vh_credit *credit, unsigned int percent, u64 window_ns);

/* Measures the CPU time of the current task. */
struct vh_stopwatch {
	u64 wall_ns;
	u64 runtime_ns;
};

struct vh_stopwatch vh_start_stopwatch(void);
u64 vh_read_stopwatch(struct vh_stopwatch start);

/* For module_param_cb(): a new value takes effect at once, even if the driver is at rest. */
extern const struct kernel_param_ops vh_uint_ops, vh_bool_ops;

#endif
