// SPDX-License-Identifier: GPL-2.0-only
#include <linux/delay.h>
#include <linux/irq_work.h>
#include <linux/sched.h>

#include "frames/worker.h"
#include "kernel/isolation.h"

#define SLICE_NS		(2 * NSEC_PER_MSEC)
#define PAUSE_US		500
/* All of the driver's work together gets this share of one CPU. */
#define CPU_PERCENT		25
#define CREDIT_WINDOW_NS	(20 * NSEC_PER_SEC)

static void run_round(struct work_struct *work);
static void run_tending(struct work_struct *work);
static void kick_from_irq_work(struct irq_work *work);

static struct workqueue_struct *workqueue;
static DECLARE_DELAYED_WORK(round_work, run_round);
static DECLARE_WORK(tend_work, run_tending);
static DEFINE_IRQ_WORK(kick_work, kick_from_irq_work);

static DEFINE_SPINLOCK(schedule_lock);
static struct {
	/* NULL while the worker is stopped. Nothing is queued then. */
	const struct vh_works *works;
	unsigned long began_at;
	unsigned long rest_until;
	bool is_queued;
	unsigned long queued_for;
} rounds;

static DEFINE_MUTEX(state_lock);
/* Both are under that mutex. */
static u64 slice_began_ns;
static struct vh_credit total_credit;

void vh_lock(void)
{
	mutex_lock(&state_lock);
	/* Tending continues the slice of the round that queued it, or of its last claim. */
	if (current_work() != &tend_work)
		slice_began_ns = ktime_get_ns();
}

void vh_unlock(void)
{
	mutex_unlock(&state_lock);
}

static u64 slice_ns(void)
{
	lockdep_assert_held(&state_lock);
	return ktime_get_ns() - slice_began_ns;
}

static void end_slice(void)
{
	usleep_range(PAUSE_US, 2 * PAUSE_US);
	slice_began_ns = ktime_get_ns();
}

bool vh_slice_is_over(void)
{
	return slice_ns() >= SLICE_NS;
}

void vh_pace(void)
{
	if (vh_slice_is_over())
		end_slice();
}

void vh_pace_before_long_call(void)
{
	if (slice_ns() >= SLICE_NS / 4)
		end_slice();
}

/* Call with schedule_lock held. An earlier request wins. */
static void queue_round(unsigned long when)
{
	unsigned long now = jiffies;

	if (time_before(when, rounds.rest_until))
		when = rounds.rest_until;
	if (!rounds.works || (rounds.is_queued && time_before_eq(rounds.queued_for, when)))
		return;
	rounds.is_queued = true;
	rounds.queued_for = when;
	mod_delayed_work(workqueue, &round_work, time_after(when, now) ? when - now : 0);
}

void vh_kick(void)
{
	unsigned long flags;

	spin_lock_irqsave(&schedule_lock, flags);
	queue_round(jiffies);
	spin_unlock_irqrestore(&schedule_lock, flags);
}

static void kick_from_irq_work(struct irq_work *work)
{
	vh_kick();
}

void vh_kick_later(void)
{
	if (!vh_on_isolated_cpu())
		irq_work_queue(&kick_work);
}

void vh_round_at(unsigned long when)
{
	spin_lock_irq(&schedule_lock);
	queue_round(time_after(when, rounds.began_at + HZ) ? when : rounds.began_at + HZ);
	spin_unlock_irq(&schedule_lock);
}

void vh_queue_tending(void)
{
	spin_lock_irq(&schedule_lock);
	if (rounds.works)
		queue_work(workqueue, &tend_work);
	spin_unlock_irq(&schedule_lock);
}

void vh_queue_work(struct work_struct *work)
{
	queue_work(workqueue, work);
}

bool vh_linger(struct vh_switch *state, bool needed)
{
	if (needed) {
		*state = (struct vh_switch){ .is_on = true };
	} else if (state->is_on) {
		state->off_at = state->off_at ?: jiffies + VH_LINGER;
		state->is_on = !vh_is_due(state->off_at);
	}
	return state->is_on;
}

struct vh_stopwatch vh_start_stopwatch(void)
{
	return (struct vh_stopwatch){ ktime_get_ns(), READ_ONCE(current->se.sum_exec_runtime) };
}

/* The clock includes sleeps, and the scheduler's figure lags by up to a tick. */
u64 vh_read_stopwatch(struct vh_stopwatch start)
{
	struct vh_stopwatch now = vh_start_stopwatch();

	return min(now.wall_ns - start.wall_ns, now.runtime_ns - start.runtime_ns + TICK_NSEC);
}

static bool has_time_left(struct vh_credit *credit, unsigned int percent, u64 window_ns)
{
	vh_top_up(credit, ktime_get_ns(), percent, window_ns);
	if (credit->left_ns <= 0 && percent)
		vh_round_at(jiffies + nsecs_to_jiffies(-credit->left_ns * 100 / percent) + 1);
	return credit->left_ns > 0;
}

bool vh_has_credit(struct vh_credit *credit, unsigned int percent, u64 window_ns)
{
	return has_time_left(&total_credit, CPU_PERCENT, CREDIT_WINDOW_NS) &&
	       (!credit || has_time_left(credit, percent, window_ns));
}

static void charge(struct vh_stopwatch start)
{
	u64 spent_ns = vh_read_stopwatch(start);

	mutex_lock(&state_lock);
	vh_top_up(&total_credit, ktime_get_ns(), CPU_PERCENT, CREDIT_WINDOW_NS);
	total_credit.left_ns -= spent_ns;
	mutex_unlock(&state_lock);
}

/* Returns NULL if no round may run now. */
static const struct vh_works *begin_round(void)
{
	const struct vh_works *works = NULL;

	spin_lock_irq(&schedule_lock);
	rounds.is_queued = false;
	/* A kick during the last round did not know of the rest that followed it. */
	if (time_before(jiffies, rounds.rest_until)) {
		queue_round(rounds.rest_until);
	} else {
		works = rounds.works;
		rounds.began_at = jiffies;
	}
	spin_unlock_irq(&schedule_lock);
	return works;
}

static void run_round(struct work_struct *work)
{
	struct vh_stopwatch start = vh_start_stopwatch();
	const struct vh_works *works = begin_round();
	unsigned long rest;

	if (!works)
		return;
	rest = works->round();
	spin_lock_irq(&schedule_lock);
	rounds.rest_until = jiffies + rest;
	spin_unlock_irq(&schedule_lock);
	charge(start);
}

static void run_tending(struct work_struct *work)
{
	struct vh_stopwatch start = vh_start_stopwatch();
	const struct vh_works *works = READ_ONCE(rounds.works);

	if (!works)
		return;
	works->tend();
	charge(start);
}

static void set_works(const struct vh_works *works)
{
	spin_lock_irq(&schedule_lock);
	WRITE_ONCE(rounds.works, works);
	rounds.is_queued = false;
	rounds.rest_until = jiffies;
	rounds.began_at = jiffies;
	queue_round(jiffies);
	spin_unlock_irq(&schedule_lock);
}

void vh_worker_start(const struct vh_works *works)
{
	set_works(works);
}

void vh_worker_retire(void)
{
	set_works(NULL);
}

void vh_worker_stop(void)
{
	vh_worker_retire();
	cancel_delayed_work_sync(&round_work);
	cancel_work_sync(&tend_work);
}

static int set_uint(const char *value, const struct kernel_param *param)
{
	int ret = param_set_uint(value, param);

	vh_kick();
	return ret;
}

static int set_bool(const char *value, const struct kernel_param *param)
{
	int ret = param_set_bool(value, param);

	vh_kick();
	return ret;
}

const struct kernel_param_ops vh_uint_ops = { .set = set_uint, .get = param_get_uint };
const struct kernel_param_ops vh_bool_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = set_bool,
	.get = param_get_bool,
};

int vh_worker_init(void)
{
	/* The first top-up cuts this down to a full credit. */
	total_credit = (struct vh_credit){ CREDIT_WINDOW_NS, ktime_get_ns() };
	workqueue = alloc_workqueue("virtio-hugepage", WQ_UNBOUND | WQ_FREEZABLE, 0);
	return workqueue ? 0 : -ENOMEM;
}

void vh_worker_exit(void)
{
	irq_work_sync(&kick_work);
	destroy_workqueue(workqueue);
}
