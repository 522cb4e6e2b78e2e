// SPDX-License-Identifier: GPL-2.0-only
#include <linux/irq_work.h>
#include <linux/sched.h>
#include <linux/workqueue.h>

#include "base/worker.h"

/* A wait that is shorter needs no stand-in. */
#define LONG_WAIT HZ

static struct {
	struct workqueue_struct *wq;
	struct delayed_work work;
	struct delayed_work stand_in_work;
	struct irq_work kick_work;
	/* Guards @round, so that none is queued once the worker has stopped */
	spinlock_t lock;
	vh_round_func *round;
	vh_stand_in_func *stand_in;
	unsigned long rest_until;
} worker;

static void set_round(vh_round_func *round)
{
	unsigned long flags;

	spin_lock_irqsave(&worker.lock, flags);
	WRITE_ONCE(worker.round, round);
	spin_unlock_irqrestore(&worker.lock, flags);
}

void vh_kick(void)
{
	unsigned long now = jiffies, when = READ_ONCE(worker.rest_until), flags;

	spin_lock_irqsave(&worker.lock, flags);
	if (worker.round)
		mod_delayed_work(worker.wq, &worker.work, time_after(when, now) ? when - now : 0);
	spin_unlock_irqrestore(&worker.lock, flags);
}

static void kick_from_irq_work(struct irq_work *work)
{
	vh_kick();
}

void vh_kick_later(void)
{
	irq_work_queue(&worker.kick_work);
}

static void run_work(struct work_struct *work)
{
	vh_round_func *round = READ_ONCE(worker.round);

	if (time_before(jiffies, worker.rest_until))
		vh_kick();
	else if (round)
		round();
}

void vh_worker_schedule(unsigned long rest, unsigned long interval)
{
	WRITE_ONCE(worker.rest_until, jiffies + rest);
	/* This leaves an earlier kick alone. */
	queue_delayed_work(worker.wq, &worker.work, interval);
}

static void run_stand_in(struct work_struct *work)
{
	queue_delayed_work(worker.wq, &worker.stand_in_work, worker.stand_in());
}

void vh_worker_begin_wait(void)
{
	queue_delayed_work(worker.wq, &worker.stand_in_work, LONG_WAIT);
}

void vh_worker_end_wait(void)
{
	cancel_delayed_work_sync(&worker.stand_in_work);
}

struct vh_stopwatch vh_start_stopwatch(void)
{
	return (struct vh_stopwatch){ ktime_get_ns(), READ_ONCE(current->se.sum_exec_runtime) };
}

/* The clock counts waits for a CPU, and the scheduler's figure lags by up to a tick. */
u64 vh_read_stopwatch(struct vh_stopwatch start)
{
	struct vh_stopwatch now = vh_start_stopwatch();

	return min(now.wall_ns - start.wall_ns, now.runtime_ns - start.runtime_ns + TICK_NSEC);
}

void vh_worker_retire(void)
{
	set_round(NULL);
}

void vh_worker_start(vh_round_func *round, vh_stand_in_func *stand_in)
{
	worker.stand_in = stand_in;
	set_round(round);
	vh_kick();
}

void vh_worker_stop(void)
{
	set_round(NULL);
	cancel_delayed_work_sync(&worker.work);
}

int vh_worker_init(void)
{
	INIT_DELAYED_WORK(&worker.work, run_work);
	INIT_DELAYED_WORK(&worker.stand_in_work, run_stand_in);
	init_irq_work(&worker.kick_work, kick_from_irq_work);
	spin_lock_init(&worker.lock);
	worker.rest_until = jiffies;
	worker.wq = alloc_workqueue("virtio-hugepage", WQ_UNBOUND | WQ_FREEZABLE, 0);
	return worker.wq ? 0 : -ENOMEM;
}

void vh_worker_exit(void)
{
	irq_work_sync(&worker.kick_work);
	destroy_workqueue(worker.wq);
}
