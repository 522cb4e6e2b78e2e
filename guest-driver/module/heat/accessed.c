// SPDX-License-Identifier: GPL-2.0-only
#include <linux/page_idle.h>
#include <linux/swap.h>

#include "heat/accessed.h"
#include "heat/page-use.h"

/* Neighbouring entries mostly share these. */
struct cursor {
	struct vh_frame *frame;
	struct folio *folio;
	bool used_before;
	unsigned long address;
};

/*
 * Without the idle flag, reclaim cannot be told. Activating the folio would not do:
 * that shortens the inactive list, so that others are evicted sooner.
 */
static bool reclaim_needs_bit(struct folio *folio)
{
	if (IS_ENABLED(CONFIG_PAGE_IDLE_FLAG))
		return false;
	if (folio_test_swapbacked(folio))
		return get_nr_swap_pages() > 0;
	/* The classic LRU deactivates page cache whatever its bit says. */
	return !folio_test_active(folio) || READ_ONCE(*folio_flags(folio, 0)) & LRU_GEN_MASK;
}

/* Returns whether an earlier sample has marked it. A new folio has no mark. */
static bool mark_used(struct folio *folio)
{
	bool before;

	if (IS_ENABLED(CONFIG_PAGE_IDLE_FLAG)) {
		before = folio_test_young(folio);
		if (!before)
			folio_set_young(folio);
		if (folio_test_idle(folio))
			folio_clear_idle(folio);
		return before;
	}

	/* This mark would sway reclaim, so it is only for what reclaim cannot take. */
	if (!folio_test_swapbacked(folio) || reclaim_needs_bit(folio))
		return true;
	before = folio_test_referenced(folio);
	if (!before)
		folio_set_referenced(folio);
	return before;
}

static bool should_clear(const struct vh_table_sample *sample, const struct vh_frame *frame)
{
	if (sample->isolated)
		return false;
	return sample->recheck || frame->pages || vh_frame_temperature(frame) < VHP_HEAT_HOT ||
	       !(frame->history & VH_JUST_USED);
}

static void sample_entry(struct vh_table_sample *sample, struct cursor *at, void *entry,
			 unsigned long pfn, unsigned int pages)
{
	struct folio *folio;
	bool clear;

	if (!at->frame || at->frame->pfn != round_down(pfn, VH_FRAME_PAGES)) {
		at->frame = pfn_to_online_page(pfn) ? vh_frame_find(pfn >> VH_FRAME_ORDER) : NULL;
		if (!at->frame)
			return;
	}
	folio = pfn_folio(pfn);
	if (!folio_test_lru(folio))
		return;

	if (!at->frame->touched) {
		at->frame->user = sample->user;
		at->frame->user_is_isolated = false;
	}
	vh_frame_touch(at->frame, pages);
	at->frame->user_is_isolated |= sample->isolated;
	if (at->frame->pages)
		vh_note_page_use(at->frame, pfn, sample->pid, at->address);

	clear = should_clear(sample, at->frame) && !reclaim_needs_bit(folio);
	if (folio != at->folio) {
		at->folio = folio;
		at->used_before = mark_used(folio);
	}
	if (at->used_before)
		sample->used += pages;
	if (clear) {
		clear_bit(_PAGE_BIT_ACCESSED, entry);
		sample->cleared_any = true;
	}
}

/* Few other anonymous pages are clean, so this seldom has to read a struct page. */
struct folio *vh_lazily_freed_folio(pte_t pte)
{
	struct page *page = pte_dirty(pte) ? NULL : pfn_to_online_page(pte_pfn(pte));
	struct folio *folio = page ? page_folio(page) : NULL;

	if (!folio || !folio_test_anon(folio) || folio_test_swapbacked(folio))
		return NULL;
	return folio_test_dirty(folio) ? NULL : folio;
}

/*
 * MADV_FREE clears the accessed bit, but not our mark. Reclaim would then spare the page, and
 * swap out memory in use instead.
 */
static void unmark_if_lazily_freed(pte_t pte)
{
	struct folio *folio = vh_lazily_freed_folio(pte);

	if (folio)
		folio_test_clear_young(folio);
}

static void note_unseen_use(pmd_t *pmd, pte_t *pte, unsigned long pages)
{
	struct vh_frame *frame = NULL;

	if (!pte && pmd_present(*pmd))
		frame = vh_frame_near(NULL, pmd_pfn(*pmd));
	if (frame)
		vh_frame_note_unseen_use(frame);
	for (; pte && pages; pages--, pte++) {
		pte_t value = ptep_get(pte);

		if (!pte_present(value) || pte_special(value))
			continue;
		frame = vh_frame_near(frame, pte_pfn(value));
		if (frame)
			vh_frame_note_unseen_use(frame);
	}
}

void vh_sample_table(void *arg, pmd_t *pmd, pte_t *pte, unsigned long pages)
{
	struct vh_table_sample *sample = arg;
	struct cursor at = { .address = sample->address };

	if (sample->has_secondary_mmu)
		note_unseen_use(pmd, pte, pages);
	if (!pte && pmd_present(*pmd) && pmd_young(*pmd))
		sample_entry(sample, &at, pmd, pmd_pfn(*pmd), VH_FRAME_PAGES);
	for (; pte && pages; pages--, pte++, at.address += PAGE_SIZE) {
		pte_t value = ptep_get(pte);

		if (!pte_present(value) || pte_special(value))
			continue;
		if (pte_young(value))
			sample_entry(sample, &at, pte, pte_pfn(value), 1);
		else if (sample->is_anonymous)
			unmark_if_lazily_freed(value);
	}
}
