/* SPDX-License-Identifier: GPL-2.0-only */
/* The booking time-out: measures the periods by which tuner.h adjusts it. */
#ifndef VIRTIO_HUGEPAGE_TIMEOUT_H
#define VIRTIO_HUGEPAGE_TIMEOUT_H

#include <linux/types.h>

/* What the booking time-out is judged by */
enum vh_signal {
	VH_SIGNAL_NONE,
	VH_SIGNAL_COVERAGE,
	VH_SIGNAL_TLB_MISSES,
};

int vh_timeout_init(void);
/*
 * Call once a round. Unless the driver is @booking, the guest keeps its TLB counters.
 *
 * Call both without any lock of ours: perf takes the CPU hotplug lock, which memory
 * hotplug holds while it waits for our locks.
 */
void vh_tune_timeout(bool booking);
void vh_timeout_pause(void);

u64 vh_timeout_ms(void);
enum vh_signal vh_timeout_signal(void);

#endif
