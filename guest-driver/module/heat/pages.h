/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Observes single pages, in the few frames that may be worth sorting. The walk and the
 * page cache probes note each access. Call under vh_lock(), with the memory locked.
 */
#ifndef VIRTIO_HUGEPAGE_PAGES_H
#define VIRTIO_HUGEPAGE_PAGES_H

#include "heat/page-use.h"

/* Fails if memory is short. */
bool vh_observe_pages(struct vh_frame *frame);
void vh_stop_observing_pages(struct vh_frame *frame);
void vh_end_page_sample(struct vh_frame *frame);

#endif
