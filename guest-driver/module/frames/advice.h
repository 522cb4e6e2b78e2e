/* SPDX-License-Identifier: GPL-2.0-only */
/* What the agent has asked of booking and compaction, and how the driver wakes the agent */
#ifndef VIRTIO_HUGEPAGE_ADVICE_H
#define VIRTIO_HUGEPAGE_ADVICE_H

#include <linux/kernfs.h>

#include "virtio_hugepage_agent.h"

/* Any task may call these. */
void vh_set_advice(const struct vh_agent_advice *advice);
/* Without an agent, this returns false and @advice is all zeros. */
bool vh_get_advice(struct vh_agent_advice *advice);
unsigned int vh_promotions_waiting(void);

/* Takes over the reference to the sysfs file that the agent polls. @file may be NULL. */
void vh_set_news_file(struct kernfs_node *file);
void vh_notify_agent(void);
unsigned long vh_news_count(void);

#endif
