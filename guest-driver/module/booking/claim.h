/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes frames from the kernel, within a quota. */
#ifndef VIRTIO_HUGEPAGE_CLAIM_H
#define VIRTIO_HUGEPAGE_CLAIM_H

#include "base/frames.h"

int vh_claim_init(void);
/* If not, the log says why, and the driver only reports. */
bool vh_can_claim(void);

/* Takes the frame from whoever has it. What was in it moves elsewhere. */
int vh_claim(struct vh_frame *frame);

/*
 * The same for whole pairs of frames, at the cost of one claim. Each is then in
 * base pages, for vh_join_frame().
 */
int vh_claim_run(struct vh_frame *first, unsigned int count);

/* Whether the worker may make another claim, and whether it has used its quota up */
bool vh_take_claim_quota(unsigned long deadline);
bool vh_claim_quota_spent(void);

#endif
