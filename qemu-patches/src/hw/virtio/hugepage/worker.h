/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the thread that runs the engine */
#ifndef HW_VIRTIO_HUGEPAGE_WORKER_H
#define HW_VIRTIO_HUGEPAGE_WORKER_H

/*
 * Takes a VhpMailbox. It runs until quit is set there, and then restores QEMU's
 * own advice. It never takes the BQL.
 */
void *vhp_worker_thread(void *mailbox);

#endif
