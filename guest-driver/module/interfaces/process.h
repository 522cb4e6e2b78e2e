/* SPDX-License-Identifier: GPL-2.0-only */
/* Describes a process to the agent, and faults its memory in. */
#ifndef VIRTIO_HUGEPAGE_PROCESS_H
#define VIRTIO_HUGEPAGE_PROCESS_H

#include "virtio_hugepage_agent.h"

int vh_describe_process(struct vh_agent_process *process);
int vh_prefault(const struct vh_agent_prefault *request);

#endif
