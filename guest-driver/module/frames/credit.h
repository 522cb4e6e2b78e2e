/* SPDX-License-Identifier: GPL-2.0-only */
/* A share of one CPU. It calls nothing in the kernel, so unit tests can run it. */
#ifndef VIRTIO_HUGEPAGE_CREDIT_H
#define VIRTIO_HUGEPAGE_CREDIT_H

#include <linux/types.h>

struct vh_credit {
	/* The CPU time that a job may still use. A debt is negative. */
	__s64 left_ns;
	__u64 topped_up_ns;
};

/* Adds @percent of the time that has passed. At most @window_ns of it is saved up. */
static inline void vh_top_up(struct vh_credit *credit, __u64 now_ns, unsigned int percent,
			     __u64 window_ns)
{
	__s64 share = percent < 100 ? percent : 100;
	__s64 most = (__s64)(window_ns / 100) * share;

	credit->left_ns += (__s64)((now_ns - credit->topped_up_ns) / 100) * share;
	if (credit->left_ns > most)
		credit->left_ns = most;
	credit->topped_up_ns = now_ns;
}

#endif
