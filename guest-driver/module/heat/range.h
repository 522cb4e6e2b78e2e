/* SPDX-License-Identifier: GPL-2.0-only */
/* Describes a range of a process to the agent, from its page table. */
#ifndef VIRTIO_HUGEPAGE_RANGE_H
#define VIRTIO_HUGEPAGE_RANGE_H

#include "heat/survey.h"
#include "kernel/space.h"

bool vh_is_private_memory(struct vm_area_struct *vma);
bool vh_survey_range(struct vh_survey *survey, struct vm_area_struct *vma,
		     struct vh_agent_range range);
int vh_inspect_range(struct vh_agent_range *range);

#endif
