// SPDX-License-Identifier: GPL-2.0-only
#include "jobs/contents.h"

static_assert(VH_VICTIM_PAGES == VH_FRAME_PAGES);

/* The caller has a reference. Returns false if migration would fail, wait or gain nothing. */
static bool count_folio(struct folio *folio, struct vh_contents *contents)
{
	bool cache = !folio_test_swapbacked(folio) && !folio_test_anon(folio);
	bool clean = cache && !folio_test_dirty(folio);
	unsigned long pages = folio_nr_pages(folio);

	if (!folio_test_lru(folio) || folio_test_writeback(folio) || folio_maybe_dma_pinned(folio))
		return false;
	/* It may be under a read that never ends, as from a file server that has gone. */
	if (folio_test_locked(folio))
		return false;
	/* It would be dropped, and a program would have to wait for its own text. */
	if (clean && folio_mapped(folio))
		return false;
	/* Whoever mlocked it wants no page faults. */
	if (folio_test_unevictable(folio))
		return false;
	/* It would move into a booked frame. */
	if (pages >= VH_FRAME_PAGES && !clean)
		return false;
	/* A pipe or a socket holds it, beside its mappings and us. */
	if (pages == 1 && folio_test_anon(folio) && !folio_test_swapcache(folio) &&
	    folio_ref_count(folio) > atomic_read(&folio->_mapcount) + 2)
		return false;

	contents->used += pages;
	if (clean)
		contents->clean += pages;
	if (clean && pages > 1)
		contents->clean_large += pages;
	if (folio_mapped(folio))
		contents->mapped += pages;
	else if (cache && (folio_test_active(folio) || folio_test_workingset(folio)))
		contents->active += pages;
	return true;
}

bool vh_read_all_contents(struct vh_frame *frame, struct vh_contents *contents)
{
	unsigned long pfn = frame->pfn;

	while (pfn < frame->pfn + VH_FRAME_PAGES) {
		struct page *page = pfn_to_page(pfn);
		struct folio *folio = page_folio(page);
		bool movable;

		if (PageOffline(page) ||
		    (!PageCompound(page) && !page_ref_count(page) && !PageSlab(page))) {
			contents->ballooned += PageOffline(page);
			pfn++;
			continue;
		}
		if (!PageLRU(page) || !folio_try_get(folio))
			return false;
		movable = page_folio(page) == folio && count_folio(folio, contents);
		pfn = folio_pfn(folio) + folio_nr_pages(folio);
		folio_put(folio);
		if (!movable)
			return false;
	}
	return true;
}

bool vh_read_contents(struct vh_frame *frame, struct vh_contents *contents)
{
	return vh_read_all_contents(frame, contents) && !contents->ballooned;
}
