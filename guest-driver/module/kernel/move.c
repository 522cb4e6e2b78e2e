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
	struct page *page = pfn_to_page(pfn);
	unsigned long mapped = 0;

	vh_visit_table(mm, addr, addr + PAGE_SIZE, read_pfn, &mapped);
	if (mapped != pfn || PageCompound(page) || !PageLRU(page))
		return false;
	/* Another process may have locked it, and must not see it unmapped even briefly. */
	return !folio_test_unevictable(page_folio(page)) && !folio_test_ksm(page_folio(page));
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

/* One reference is the page cache's, and one is ours. */
#define EXPECTED_REFS	2

static bool can_replace(struct folio *folio, struct page *to)
{
	if (folio_test_anon(folio) || folio_mapped(folio) || !can_copy(folio, to))
		return false;
	if (!shmem_mapping(folio->mapping) && folio_test_dirty(folio))
		return false;
	return shed_private_data(folio) && folio_ref_count(folio) == EXPECTED_REFS;
}

/* folio_migrate_flags() would need the old folio to be isolated. */
static void copy_flags(struct folio *new, struct folio *old)
{
	folio_mark_uptodate(new);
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

/*
 * replace_page_cache_folio() ignores tasks that hold the old folio, and they would go on using
 * it. So lookups are redirected first, with the count frozen as in folio_migrate_mapping().
 */
static bool redirect_lookups(struct folio *old, struct folio *new)
{
	XA_STATE(xas, &old->mapping->i_pages, old->index);
	bool frozen;

	xas_lock_irq(&xas);
	frozen = folio_ref_freeze(old, EXPECTED_REFS);
	if (frozen) {
		new->index = old->index;
		copy_flags(new, old);
		xas_store(&xas, new);
		folio_ref_unfreeze(old, EXPECTED_REFS);
	}
	xas_unlock_irq(&xas);
	return frozen;
}

/* @old is locked. */
static bool replace(struct folio *old, struct folio *new)
{
	bool replaced;

	if (!folio_trylock(new))
		return false;
	copy_highpage(&new->page, &old->page);
	replaced = redirect_lookups(old, new);
	if (replaced) {
		replace_page_cache_folio(old, new);
		folio_add_lru(new);
	}
	folio_unlock(new);
	return replaced;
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
		moved = can_replace(folio, *to) && replace(folio, new);
		if (moved) {
			folio_put(new);
			*to = NULL;
		}
		folio_unlock(folio);
	}
	folio_put(folio);
	return moved;
}
