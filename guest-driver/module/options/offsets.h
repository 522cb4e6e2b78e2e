/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * GEMINI's matching offsets: the base pages of a range that may become huge go to
 * their own places in one booked frame, where they can be promoted without a copy.
 */
#ifndef VIRTIO_HUGEPAGE_OFFSETS_H
#define VIRTIO_HUGEPAGE_OFFSETS_H

#include <linux/mm.h>

int vh_offsets_init(void);
void vh_offsets_exit(void);
bool vh_offsets_enabled(void);

/* Call it after booking, so that faults know the runs of booked frames. */
void vh_list_runs(void);

/*
 * The zeroed page for a fault, or NULL. @vma is anonymous and has no memory policy.
 * Call under RCU, and without a page table lock.
 */
struct page *vh_place_base(struct vm_area_struct *vma, unsigned long addr);

#endif
