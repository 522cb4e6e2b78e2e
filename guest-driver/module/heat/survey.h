/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A survey lists the ranges that the agent might act on. The heat sampler makes one
 * as it goes, once for each request. Once published, it never changes.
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

/* Asks for one survey, @interval jiffies after the last began. The earliest request wins. */
void vh_survey_request(unsigned long interval);
bool vh_survey_is_due(void);

/* Returns NULL if no survey is due, or if memory is too short. */
struct vh_survey *vh_survey_begin(unsigned long now);
void vh_survey_put(struct vh_survey *survey);
/* Sparse ranges are left out unless they hold a huge page, which bounds a survey's size. */
bool vh_worth_listing(const struct vh_agent_range *range);
/* Returns whether it was added. */
bool vh_survey_add(struct vh_survey *survey, const struct vh_agent_range *range);
/* Takes over the caller's reference. */
void vh_survey_publish(struct vh_survey *survey);
/* Frees the newest survey. */
void vh_survey_drop(void);

/* The sequence number of the newest, or 0 */
u64 vh_survey_sequence(void);
int vh_survey_read(struct vh_agent_survey *request);

#endif
