/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * GEMINI's Algorithm 1, which adjusts the booking time-out. It calls nothing in
 * the kernel, so unit tests can run it.
 *
 * A period at the desired time-out is followed by a trial, 10% longer or shorter.
 * The trial's value is kept if it had fewer misses and no more fragmentation.
 */
#ifndef VIRTIO_HUGEPAGE_TUNER_H
#define VIRTIO_HUGEPAGE_TUNER_H

#include <linux/types.h>

/* The paper has no bounds, but noise alone would then walk it anywhere. */
#define VH_TUNER_RANGE 4

enum vh_tuner_phase {
	VH_BEFORE_LONGER,
	VH_TRYING_LONGER,
	VH_BEFORE_SHORTER,
	VH_TRYING_SHORTER,
};

/* The averages of one period. Less is better in both. */
struct vh_period {
	__u64 misses;
	__u32 fmfi;
};

struct vh_tuner {
	__u64 initial_ms;
	__u64 desired_ms;
	enum vh_tuner_phase phase;
	struct vh_period before;
};

static inline void vh_tuner_init(struct vh_tuner *tuner, __u64 initial_ms)
{
	*tuner = (struct vh_tuner){ .initial_ms = initial_ms, .desired_ms = initial_ms };
}

/* Call when the next period cannot be compared with the last. */
static inline void vh_tuner_interrupt(struct vh_tuner *tuner)
{
	tuner->phase = VH_BEFORE_LONGER;
}

/* The time-out to use now */
static inline __u64 vh_tuner_timeout_ms(const struct vh_tuner *tuner)
{
	__u64 least = tuner->initial_ms / VH_TUNER_RANGE, most = tuner->initial_ms * VH_TUNER_RANGE;
	__u64 ms = tuner->desired_ms;

	if (tuner->phase == VH_TRYING_LONGER)
		ms = ms * 11 / 10;
	else if (tuner->phase == VH_TRYING_SHORTER)
		ms = ms * 9 / 10;
	if (ms < least)
		return least;
	return ms < most ? ms : most;
}

static inline void vh_tuner_end_period(struct vh_tuner *tuner, struct vh_period period)
{
	if (tuner->phase == VH_BEFORE_LONGER || tuner->phase == VH_BEFORE_SHORTER) {
		tuner->before = period;
		tuner->phase++;
	} else if (period.misses < tuner->before.misses && period.fmfi <= tuner->before.fmfi) {
		tuner->desired_ms = vh_tuner_timeout_ms(tuner);
		tuner->phase = VH_BEFORE_LONGER;
	} else {
		tuner->phase = tuner->phase == VH_TRYING_LONGER ? VH_BEFORE_SHORTER :
								  VH_BEFORE_LONGER;
	}
}

#endif
