/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Samples which frames are in use, from the accessed bits in every process's
 * page tables. cache.c adds the kernel's own accesses, as for read(2).
 *
 * Sampling is continuous only while the host or a job needs heat. Otherwise there is
 * just one sample for each survey that the agent requests.
 */
#ifndef VIRTIO_HUGEPAGE_SAMPLING_H
#define VIRTIO_HUGEPAGE_SAMPLING_H

#include "frames/frames.h"

int vh_heat_init(void);

/*
 * Call these two under vh_lock(), with the memory locked. @unsettled keeps the usual pace. An
 * @urgent sample is limited only by the driver's total credit.
 */
void vh_sample_heat(bool needed, bool unsettled, bool urgent);
/* Gives back what sampling holds. Heat is then unknown. */
void vh_stop_sampling_heat(void);

/* How many samples the frames' histories rest on. With none, they are out of date. */
unsigned long vh_heat_samples(void);
/* The guest's administrator may have switched sampling off. */
bool vh_may_sample_heat(void);
/* As the host is told it */
u8 vh_frame_heat(const struct vh_frame *frame);

#endif
