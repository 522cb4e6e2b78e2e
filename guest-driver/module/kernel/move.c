// SPDX-License-Identifier: GPL-2.0-only
#include <linux/highmem.h>
#include <linux/migrate.h>
#include <linux/pagemap.h>
#include <linux/shmem_fs.h>

#include "kernel/move.h"

#ifndef VH_EXPORTS_replace_page_cache_folio
#define replace_page_cache_folio(old, new) replace_page_cache_page(&(old)->page, &(new)->page)
#endif

/* Such as buffer heads, which only the file system could move. @folio is locked. */
static bool shed_private_data(struct folio *folio)
{
	if (!folio_test_private(folio) && !folio_test_private_2(folio))
		return true;
	return !folio_test_anon(folio) && !folio_test_dirty(folio) &&
	       filemap_release_folio(folio, GFP_NOWAIT);
}

/* Whether a copy can stand for the locked @folio, without its file system's help */
static bool can_copy(struct folio *folio, struct page *to)
{
	struct address_space *mapping = folio->mapping;

	if (!mapping || folio_test_large(folio) || folio_test_writeback(folio) ||
	    folio_test_unevictable(folio) || folio_test_ksm(folio) || PageHWPoison(&folio->page))
		return false;
	if (folio_test_anon(folio))
		return true;
	return mapping->a_ops->migrate_folio && !mapping->a_ops->free_folio &&
	       folio_test_uptodate(folio) &&
	       page_zonenum(to) <= gfp_zone(mapping_gfp_mask(mapping));
}

#ifdef VH_EXPORTS_migrate_vma_setup

static void read_pfn(void *pfn, pmd_t *pmd, pte_t *pte, unsigned long pages)
{
	if (pte && pte_present(ptep_get(pte)))
		*(unsigned long *)pfn = pte_pfn(ptep_get(pte));
}

/* The kernel would split a large folio, and drain all CPUs for a page that is not on the LRU. */
static bool maps_plain_page(struct mm_struct *mm, unsigned long addr, unsigned long pfn)
{
	unsigned long mapped = 0;

	vh_visit_table(mm, addr, addr + PAGE_SIZE, read_pfn, &mapped);
	return mapped == pfn && !PageCompound(pfn_to_page(pfn)) && PageLRU(pfn_to_page(pfn));
}

bool vh_move_mapped_page(struct mm_struct *mm, unsigned long addr, unsigned long pfn,
			 struct page **to)
{
	struct page *from = pfn_to_page(pfn);
	unsigned long src = 0, dst = 0;
	struct migrate_vma move = {
		.vma = vma_lookup(mm, addr),
		.src = &src,
		.dst = &dst,
		.start = addr,
		.end = addr + PAGE_SIZE,
		.flags = MIGRATE_VMA_SELECT_SYSTEM,
	};
	bool moved;

	if (!move.vma || move.vma->vm_flags & (VM_LOCKED | VM_SPECIAL | VM_HUGETLB) ||
	    !maps_plain_page(mm, addr, pfn) || migrate_vma_setup(&move))
		return false;

	/* With this flag, the page is locked, isolated, unmapped everywhere and not pinned. */
	if (src & MIGRATE_PFN_MIGRATE && migrate_pfn_to_page(src) == from &&
	    can_copy(page_folio(from), *to) && shed_private_data(page_folio(from)) &&
	    trylock_page(*to)) {
		copy_highpage(*to, from);
		dst = migrate_pfn(page_to_pfn(*to));
		*to = NULL;
	}
	migrate_vma_pages(&move);
	moved = dst && src & MIGRATE_PFN_MIGRATE;
	/* Ordinary migration does this. Freeing a page forgets only an anonymous mapping. */
	if (moved && !PageAnon(from))
		page_folio(from)->mapping = NULL;
	migrate_vma_finalize(&move);
	return moved;
}

#else

bool vh_move_mapped_page(struct mm_struct *mm, unsigned long addr, unsigned long pfn,
			 struct page **to)
{
	return false;
}

#endif

static bool can_replace(struct folio *folio, struct page *to)
{
	if (folio_test_anon(folio) || folio_mapped(folio) || !can_copy(folio, to))
		return false;
	if (!shmem_mapping(folio->mapping) && folio_test_dirty(folio))
		return false;
	/* One reference is the page cache's, and one is ours. */
	return shed_private_data(folio) && folio_ref_count(folio) == 2;
}

/* folio_migrate_flags() would need the old folio to be isolated. */
static void copy_flags(struct folio *new, struct folio *old)
{
	if (folio_test_swapbacked(old))
		folio_set_swapbacked(new);
	if (folio_test_dirty(old))
		folio_set_dirty(new);
	if (folio_test_referenced(old))
		folio_set_referenced(new);
	if (folio_test_active(old))
		folio_set_active(new);
	if (folio_test_workingset(old))
		folio_set_workingset(new);
	if (folio_test_mappedtodisk(old))
		folio_set_mappedtodisk(new);
	if (folio_test_checked(old))
		folio_set_checked(new);
}

/* Both are locked. */
static void replace(struct folio *old, struct folio *new)
{
	copy_highpage(&new->page, &old->page);
	copy_flags(new, old);
	/* Shared memory has no other copy, and its users all expect a page to be replaced. */
	if (folio_test_swapbacked(new))
		folio_mark_uptodate(new);
	replace_page_cache_folio(old, new);

	/*
	 * A task that has just found the old folio may be about to invalidate it, and
	 * would miss the new one. In that case, the next reader gets the data from the
	 * file.
	 */
	smp_mb();
	if (folio_ref_count(old) == 1)
		folio_mark_uptodate(new);
	folio_add_lru(new);
}

bool vh_move_cached_page(unsigned long pfn, struct page **to)
{
	struct page *page = pfn_to_page(pfn);
	struct folio *folio = page_folio(page), *new = page_folio(*to);
	bool moved = false;

	if (!PageLRU(page) || !folio_try_get(folio))
		return false;
	/* A folio that is still being set up is not on the LRU, and must not be locked. */
	if (page_folio(page) == folio && folio_test_lru(folio) && folio_trylock(folio)) {
		moved = can_replace(folio, *to) && folio_trylock(new);
		if (moved) {
			replace(folio, new);
			folio_unlock(new);
			folio_put(new);
			*to = NULL;
		}
		folio_unlock(folio);
	}
	folio_put(folio);
	return moved;
}
