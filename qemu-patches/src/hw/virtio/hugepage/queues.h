/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: moves messages between the virtqueues and the mailbox */
#ifndef HW_VIRTIO_HUGEPAGE_QUEUES_H
#define HW_VIRTIO_HUGEPAGE_QUEUES_H

#include "state.h"

/* Moves a bounded number of messages each way. It needs the BQL. */
void virtio_hugepage_run_queues(VirtIOHugepage *vh);

#endif
