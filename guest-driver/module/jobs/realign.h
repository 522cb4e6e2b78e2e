/* SPDX-License-Identifier: GPL-2.0-only */
/* Moves huge pages from host base pages onto booked frames. */
#ifndef VIRTIO_HUGEPAGE_REALIGN_H
#define VIRTIO_HUGEPAGE_REALIGN_H

#include <linux/types.h>

/* Returns whether it moved something, and so wants a new scan soon. */
bool vh_realign(void);

#endif
