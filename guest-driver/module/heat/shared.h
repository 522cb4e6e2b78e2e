/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Describes shared memory to the agent.
 *
 * Each process of a database maps only the pages that it has touched, so the pages
 * are counted in the page cache. That is done once in a survey, however many
 * processes there are. The others only add their use. All runs under the mmap lock.
 */
#ifndef VIRTIO_HUGEPAGE_SHARED_H
#define VIRTIO_HUGEPAGE_SHARED_H

#include "heat/survey.h"
#include "kernel/space.h"

bool vh_is_shared_memory(struct vm_area_struct *vma);
bool vh_describe_shared(struct vm_area_struct *vma, struct vh_agent_range *range, bool to_promote);
unsigned long vh_survey_shared(struct vh_survey *survey, struct vm_area_struct *vma,
			       struct vh_agent_range range, unsigned long next);
bool vh_listed_by_another(struct vh_survey *survey, struct vm_area_struct *vma);
void vh_forget_segments(struct vh_survey *survey);

#endif
