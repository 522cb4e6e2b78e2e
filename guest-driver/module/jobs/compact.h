/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Empties frames that hold a few cold base pages, and books them. The kernel's
 * own compaction cannot do this job: it does not know which frames are host-huge.
 */
#ifndef VIRTIO_HUGEPAGE_COMPACT_H
#define VIRTIO_HUGEPAGE_COMPACT_H

#include <linux/types.h>

int vh_compact_init(void);
void vh_compact_exit(void);

/* Whether any node needs compaction, which cannot run without heat */
bool vh_compaction_is_needed(void);
/* One batch for each node that needs it. Returns whether it booked something. */
bool vh_compact(void);

/* The CPU time that it has taken */
u64 vh_compact_ms(void);

#endif
