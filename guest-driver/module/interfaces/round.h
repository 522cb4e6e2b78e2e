/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the jobs in their order, as the worker's two works. */
#ifndef VIRTIO_HUGEPAGE_ROUND_H
#define VIRTIO_HUGEPAGE_ROUND_H

#include <linux/types.h>

/* Call once a link to the host is in use. */
void vh_start_jobs(void);
/* Waits for the jobs to end, and gives back all that they hold. */
void vh_stop_jobs(void);

/* VH_STATE_*, for the agent */
u32 vh_state_flags(void);

#endif
