/* SPDX-License-Identifier: GPL-2.0-only */
/* The link through a process: two queues of messages, with the worker at their other ends */
#ifndef VIRTIO_HUGEPAGE_RELAY_H
#define VIRTIO_HUGEPAGE_RELAY_H

#include <linux/poll.h>

#include "virtio_hugepage.h"

/* A host that does not know the last of these never sends its flags. */
#define VH_RELAY_FEATURES \
	(BIT_ULL(VIRTIO_HUGEPAGE_F_HEAT) | BIT_ULL(VIRTIO_HUGEPAGE_F_HEAT_ON_DEMAND) | \
	 BIT_ULL(VIRTIO_HUGEPAGE_F_LEVEL))

/* No two of these may run at once. */
int vh_relay_start(void);
void vh_relay_stop(void);
ssize_t vh_relay_read(char __user *buffer, size_t size);
ssize_t vh_relay_write(const char __user *buffer, size_t size);
__poll_t vh_relay_poll(struct file *file, poll_table *wait);

#endif
