/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes frames from the kernel, within a quota. */
#ifndef VIRTIO_HUGEPAGE_CLAIM_H
#define VIRTIO_HUGEPAGE_CLAIM_H

#include "base/frames.h"

int vh_claim_init(void);
/* If not, the log says why, and the driver only reports. */
bool vh_can_claim(void);

/* The worker takes the frame from whoever has it. What was in it moves elsewhere. */
int vh_claim(struct vh_frame *frame);

/* The same for its helpers: these two leave the worker's state alone. */
int vh_claim_frame(const struct vh_frame *frame);
/* Whole pairs of frames cost one claim. Each is then in base pages, for vh_join_frame(). */
int vh_claim_run(const struct vh_frame *first, unsigned int count);

/* Whether the worker may make another claim, and whether it has used its quota up */
bool vh_take_claim_quota(unsigned long deadline);
bool vh_claim_quota_spent(void);

#endif
