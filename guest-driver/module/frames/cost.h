/* SPDX-License-Identifier: GPL-2.0-only */
/* It calls nothing in the kernel, so unit tests can run it. */
#ifndef VIRTIO_HUGEPAGE_COST_H
#define VIRTIO_HUGEPAGE_COST_H

#include <linux/types.h>

/*
 * What a run of a job counts as. One slow run means nothing, because the host may have
 * stopped us in the middle of it. A second does, even with a few quick ones between.
 */
static inline __u64 vh_typical_cost(__u64 *peak, __u64 took)
{
	__u64 before = *peak, faded = before - before / 8;

	*peak = took > faded ? took : faded;
	return took < before ? took : before;
}

#endif
