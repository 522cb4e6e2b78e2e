/* SPDX-License-Identifier: GPL-2.0-only */
/* What the agent has lately asked of booking and compaction. Any task may call these. */
#ifndef VIRTIO_HUGEPAGE_ADVICE_H
#define VIRTIO_HUGEPAGE_ADVICE_H

#include <linux/jiffies.h>

#include "virtio_hugepage_agent.h"

/* An agent that is silent for this long is taken to be gone. */
#define VH_AGENT_PATIENCE (10 * HZ)

void vh_set_advice(const struct vh_agent_advice *advice);

/* Without an agent, this returns false and @advice is all zeros. */
bool vh_get_advice(struct vh_agent_advice *advice);

#endif
