/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A survey lists the ranges that the agent might act on. The heat sampler makes one
 * as it goes, while an agent is listening. Once published, it never changes.
 */
#ifndef VIRTIO_HUGEPAGE_SURVEY_H
#define VIRTIO_HUGEPAGE_SURVEY_H

#include <linux/kref.h>
#include <linux/xarray.h>

#include "virtio_hugepage_agent.h"

struct vh_survey {
	struct kref ref;
	u64 sequence;
	u32 room;
	u32 count;
	/* Ranges that found no room. The next survey is that much larger. */
	u32 missed;
	/* While it is made: what shared memory it has met, by address_space */
	struct xarray segments;
	struct vh_agent_range ranges[];
};

/* Returns NULL if nobody would read it, or if memory is too short. */
struct vh_survey *vh_survey_begin(void);
/* Sparse ranges are left out unless they hold a huge page, which bounds a survey's size. */
bool vh_worth_listing(const struct vh_agent_range *range);
/* Returns whether it was added. */
bool vh_survey_add(struct vh_survey *survey, const struct vh_agent_range *range);
/* Takes over the caller's reference. With NULL, there is no survey any more. */
void vh_survey_publish(struct vh_survey *survey);

bool vh_survey_wanted(void);
/* Asks for surveys for a while, and returns the sequence number of the newest. */
u64 vh_survey_listen(void);
int vh_survey_read(struct vh_agent_survey *request);

#endif
