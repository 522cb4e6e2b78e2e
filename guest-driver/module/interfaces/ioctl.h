/* SPDX-License-Identifier: GPL-2.0-only */
/* The agent's character device. virtio_hugepage_agent.h describes it. */
#ifndef VIRTIO_HUGEPAGE_IOCTL_H
#define VIRTIO_HUGEPAGE_IOCTL_H

#include <linux/types.h>

/* Whether the caller is root, outside any container */
bool vh_may_ask(void);

int vh_agent_init(void);
/* Call when the worker has stopped. */
void vh_agent_exit(void);

#endif
