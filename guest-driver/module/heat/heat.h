/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Samples which frames are in use, from the accessed bits in every process's
 * page tables. cache.c adds the kernel's own accesses, as for read(2).
 */
#ifndef VIRTIO_HUGEPAGE_HEAT_H
#define VIRTIO_HUGEPAGE_HEAT_H

#include "base/frames.h"

int vh_heat_init(void);
/* The worker calls it each round. It samples if that is due, and if anybody needs it. */
void vh_sample_heat(void);
/* Gives back what sampling holds. Heat is then unknown. */
void vh_stop_sampling_heat(void);
bool vh_heat_sampled(void);
/* As the host is told it */
u8 vh_frame_heat(const struct vh_frame *frame);

#endif
