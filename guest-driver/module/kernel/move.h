/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Moves one base page to a page of our choice. Linux does not export migrate_pages(), so
 * this uses what it offers to device memory and to FUSE.
 *
 * *@to is a fresh base page with one reference. It is set to NULL once it has been used
 * up, which a failed move may do too. Both functions return whether the page has moved.
 */
#ifndef VIRTIO_HUGEPAGE_MOVE_H
#define VIRTIO_HUGEPAGE_MOVE_H

#include "kernel/space.h"

/* Needs CONFIG_DEVICE_MIGRATION. Call with the mmap lock held. */
bool vh_move_mapped_page(struct mm_struct *mm, unsigned long addr, unsigned long pfn,
			 struct page **to);

/* For clean page cache and for shared memory, where no process maps the page */
bool vh_move_cached_page(unsigned long pfn, struct page **to);

#endif
