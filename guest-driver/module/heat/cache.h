/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Samples the use that page tables do not show: reads and writes of page cache.
 *
 * For each such access, the kernel advances some flags of the folio, by which
 * reclaim later judges it. We note those flags for a few folios of each frame,
 * and look at the next sample whether they have advanced. That adds nothing to
 * read(2) itself.
 *
 * The flags of a much used folio have nowhere left to go, so we borrow its
 * PG_referenced until the next sample. Its other flags keep it from reclaim.
 *
 * All of this runs under vh_lock(), with the memory locked.
 */
#ifndef VIRTIO_HUGEPAGE_CACHE_H
#define VIRTIO_HUGEPAGE_CACHE_H

#include "frames/frames.h"

/* Call once a sample, after the walk. It sets "touched" in the frames that were used. */
void vh_sample_cache(void);
/* These give back what was borrowed. The first returns about how many pages were used. */
unsigned int vh_end_probes(struct vh_frame *frame);
void vh_stop_sampling_cache(void);

#endif
