/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads and clears the accessed bits of one page table.
 *
 * Reclaim judges a page by the same bit, so whatever is cleared here is passed on to
 * it in another way. Where there is no such way, the bit stays, and the page looks hot.
 */
#ifndef VIRTIO_HUGEPAGE_ACCESSED_H
#define VIRTIO_HUGEPAGE_ACCESSED_H

#include "frames/frames.h"

struct vh_table_sample {
	/* From the caller */
	pid_t pid;
	unsigned long address;
	u8 user;
	/* Clear the bits of hot frames, too. */
	bool recheck;
	/* The process runs on an isolated CPU, whose TLB cannot be flushed. */
	bool isolated;
	/* A nested VM or a device uses its memory through page tables of its own. */
	bool has_secondary_mmu;
	/* Whether the mapping is of anonymous memory */
	bool is_anonymous;

	/* Pages that were used now and in an earlier sample. The caller resets it. */
	unsigned int used;
	bool cleared_any;
};

/* The folio of a present entry, if MADV_FREE lets reclaim drop it, or else NULL */
struct folio *vh_lazily_freed_folio(pte_t pte);

/* A vh_table_visitor, for a struct vh_table_sample */
void vh_sample_table(void *sample, pmd_t *pmd, pte_t *pte, unsigned long pages);

#endif
