// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <linux/perf_event.h>

#include "frames/scan.h"
#include "frames/worker.h"
#include "options/timeout.h"
#include "options/tuner.h"

static unsigned int booking_timeout = 30;
module_param_cb(booking_timeout, &vh_uint_ops, &booking_timeout, 0644);
MODULE_PARM_DESC(booking_timeout, "Seconds until an unused booking ends, at first (default 30)");

static unsigned int adapt_period;
module_param_cb(adapt_period, &vh_uint_ops, &adapt_period, 0644);
MODULE_PARM_DESC(adapt_period, "Seconds to try each time-out for; 0 keeps it fixed (default 0)");

/* Only rounds write this, and they never overlap. */
static struct {
	struct vh_tuner tuner;
	u64 ms;
	enum vh_signal signal;
	bool counters_are_dead;
	/* The period so far. The sums are weighted by jiffies. */
	unsigned long started_at;
	unsigned long measured_at;
	u64 uncovered_sum;
	u64 fmfi_sum;
} timeout;

static DEFINE_PER_CPU(struct perf_event *, miss_counter);

/* Releases the counters, and returns the misses that they saw. */
static u64 stop_counters(void)
{
	u64 misses = 0;
	int cpu;

	for_each_possible_cpu(cpu) {
		struct perf_event *counter = per_cpu(miss_counter, cpu);
		u64 count, enabled, running;

		if (!counter)
			continue;
		/* It takes turns with the guest's own counters. */
		count = perf_event_read_value(counter, &enabled, &running);
		if (running)
			misses += mul_u64_u64_div_u64(count, enabled, running);
		perf_event_release_kernel(counter);
		per_cpu(miss_counter, cpu) = NULL;
	}
	return misses;
}

/* Each period has new counters, and so follows CPU hotplug. */
static bool start_counters(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HW_CACHE,
		.config = PERF_COUNT_HW_CACHE_DTLB | PERF_COUNT_HW_CACHE_OP_READ << 8 |
			  PERF_COUNT_HW_CACHE_RESULT_MISS << 16,
		.exclude_kernel = 1,
	};
	int cpu;

	for_each_online_cpu(cpu) {
		struct perf_event *counter;

		counter = perf_event_create_kernel_counter(&attr, cpu, NULL, NULL, NULL);
		if (IS_ERR(counter)) {
			stop_counters();
			return false;
		}
		per_cpu(miss_counter, cpu) = counter;
	}
	return true;
}

static void start_period(void)
{
	enum vh_signal signal = VH_SIGNAL_COVERAGE;

	if (!timeout.counters_are_dead && start_counters())
		signal = VH_SIGNAL_TLB_MISSES;
	if (signal != timeout.signal)
		vh_tuner_interrupt(&timeout.tuner);
	WRITE_ONCE(timeout.signal, signal);
	timeout.started_at = jiffies;
	timeout.measured_at = timeout.started_at;
	timeout.uncovered_sum = 0;
	timeout.fmfi_sum = 0;
}

/* Rounds come at uneven times, so each counts for the time since the last. */
static void measure(void)
{
	unsigned long weight = jiffies - timeout.measured_at;
	unsigned long coverage = vh_census()->aligned_in_use * 1000 / max(vh_census()->in_use, 1UL);

	timeout.measured_at += weight;
	timeout.uncovered_sum += (u64)weight * (1000 - coverage);
	timeout.fmfi_sum += (u64)weight * vh_fmfi(NUMA_NO_NODE);
}

static void end_period(void)
{
	unsigned long length = timeout.measured_at - timeout.started_at;
	struct vh_period period = {
		.misses = timeout.uncovered_sum / length,
		.fmfi = timeout.fmfi_sum / length,
	};

	if (timeout.signal == VH_SIGNAL_TLB_MISSES) {
		u64 misses = stop_counters();

		/* Some hypervisors offer counters that never count. */
		timeout.counters_are_dead = !misses;
		if (!misses)
			return;
		period.misses = misses * HZ / length;
	}
	vh_tuner_end_period(&timeout.tuner, period);
}

void vh_timeout_pause(void)
{
	if (timeout.signal == VH_SIGNAL_NONE)
		return;
	stop_counters();
	vh_tuner_interrupt(&timeout.tuner);
	timeout.counters_are_dead = false;
	WRITE_ONCE(timeout.signal, VH_SIGNAL_NONE);
}

void vh_tune_timeout(bool booking)
{
	u64 initial_ms = (u64)READ_ONCE(booking_timeout) * MSEC_PER_SEC;
	unsigned long period = (unsigned long)READ_ONCE(adapt_period) * HZ;

	if (!period || initial_ms != timeout.tuner.initial_ms) {
		vh_timeout_pause();
		vh_tuner_init(&timeout.tuner, initial_ms);
	}

	if (!period || !booking) {
		vh_timeout_pause();
	} else if (timeout.signal == VH_SIGNAL_NONE) {
		start_period();
	} else {
		measure();
		if (timeout.measured_at - timeout.started_at >= period) {
			end_period();
			start_period();
		}
	}
	/* A period is averaged over a reading each second. */
	if (timeout.signal != VH_SIGNAL_NONE)
		vh_round_at(jiffies + HZ);
	WRITE_ONCE(timeout.ms, vh_tuner_timeout_ms(&timeout.tuner));
}

u64 vh_timeout_ms(void)
{
	return READ_ONCE(timeout.ms);
}

enum vh_signal vh_timeout_signal(void)
{
	return READ_ONCE(timeout.signal);
}

int vh_timeout_init(void)
{
	memset(&timeout, 0, sizeof(timeout));
	return 0;
}
