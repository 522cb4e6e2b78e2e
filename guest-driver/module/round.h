/* SPDX-License-Identifier: GPL-2.0-only */
/* One round of the worker, which runs each job that is due */
#ifndef VIRTIO_HUGEPAGE_ROUND_H
#define VIRTIO_HUGEPAGE_ROUND_H

void vh_run_round(void);
/* The part of a round that waits for nobody */
unsigned long vh_stand_in(void);

/* Gives back all that the jobs hold. No round may be under way, but for the caller's. */
void vh_end_jobs(void);

#endif
