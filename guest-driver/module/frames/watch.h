/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Notices that the guest's memory has changed, without waking a task or an idle CPU.
 *
 * Once a second, a deferrable timer compares a few of the kernel's counters, and asks for
 * a round only if they have moved. The counters can miss a change, so the timer also
 * asks for rounds at intervals that double from 1 s to 32 s after the last known change.
 */
#ifndef VIRTIO_HUGEPAGE_WATCH_H
#define VIRTIO_HUGEPAGE_WATCH_H

#include <linux/types.h>

int vh_watch_init(void);
void vh_watch_exit(void);

/* Each round calls this first. It returns whether the counters have moved since the last. */
bool vh_watch_begin_round(void);
/* Starts the doubling again, for a change that the counters do not show. */
void vh_watch_note_change(void);

/* How often processes have gained base pages or lost huge pages, which calls for a survey */
unsigned long vh_mapping_changes(void);

#endif
