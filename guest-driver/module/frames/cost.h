/* SPDX-License-Identifier: GPL-2.0-only */
/* How long rounds take. This calls nothing in the kernel, so unit tests can run it. */
#ifndef VIRTIO_HUGEPAGE_COST_H
#define VIRTIO_HUGEPAGE_COST_H

#include <linux/types.h>

/*
 * Returns the cost to charge for a run that @took so long. A single slow run is ignored,
 * because the host may have stopped the vCPU in the middle of it. A second slow run is
 * charged in full, even if a few quick ones came between.
 */
static inline __u64 vh_typical_cost(__u64 *peak, __u64 took)
{
	__u64 before = *peak, faded = before - before / 8;

	*peak = took > faded ? took : faded;
	return took < before ? took : before;
}

#endif
