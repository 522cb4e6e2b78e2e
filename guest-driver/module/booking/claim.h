/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes frames from the kernel, within a quota and without running a zone short. */
#ifndef VIRTIO_HUGEPAGE_CLAIM_H
#define VIRTIO_HUGEPAGE_CLAIM_H

#include "base/frames.h"

int vh_claim_init(void);

/* Takes the frame from whoever has it. What was in it moves elsewhere. */
int vh_claim(struct vh_frame *frame);

/* Whether the worker may make another claim, and whether it has used its quota up */
bool vh_take_claim_quota(unsigned long deadline);
bool vh_claim_quota_spent(void);

unsigned long vh_zone_free_pages(struct zone *zone);
bool vh_zone_can_spare(struct zone *zone, unsigned long frames);

#endif
