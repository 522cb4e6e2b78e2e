/* SPDX-License-Identifier: GPL-2.0-only */
/* Books free frames, and lets bookings time out. */
#ifndef VIRTIO_HUGEPAGE_BOOK_H
#define VIRTIO_HUGEPAGE_BOOK_H

#include "frames/frames.h"

/*
 * Books the free frames that are needed. @recycling says that the agent's promotions
 * should get frames that have host memory. Returns whether its turn ended first.
 */
bool vh_book(bool recycling);
/* Returns whether it gave a frame back. */
bool vh_expire_bookings(void);

bool vh_pool_is_full(int nid);
/* Whether a host-huge frame is likely to be wanted before its booking ends */
bool vh_wants_spare_frame(int nid);
/* Whether to book frames on host base pages, for the host to promote */
bool vh_wants_unbacked(int nid);

#endif
