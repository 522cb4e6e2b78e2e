// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

#include "frames/worker.h"
#include "heat/cache.h"
#include "heat/page-use.h"

/* Odd, so that every page has its turn, and neighbours are not next */
#define OFFSET_STEP		13

/* The probes see so few pages that one find must count for several samples. */
#define HOT_SAMPLES	12

/* A probe is zero, or one of these. The low bits are the folio's level. */
#define PROBE_WATCHING		0x80
#define PROBE_BORROWED		0x40

/* A frame's heat is unknown if so many probes hit pages whose use cannot be seen. */
#define OPAQUE_FROM		(VH_CACHE_PROBES / 4)
#define OPAQUE_UNTIL		1

/* The probes are unevenly spaced. Otherwise reads at a regular stride could miss them all. */
static struct page *probed_page(const struct vh_frame *frame, unsigned int probe)
{
	unsigned int offset = (frame->probe_offset + probe * OFFSET_STEP) % VH_PROBE_STRIDE;

	return pfn_to_page(frame->pfn + probe * VH_PROBE_STRIDE + offset);
}

/* Returns a reference, or NULL. */
static struct folio *get_cache_folio(struct page *page)
{
	struct folio *folio = page_folio(page);

	if (!PageLRU(page) || PageAnon(page) || !folio_try_get(folio))
		return NULL;
	if (page_folio(page) == folio && folio_test_lru(folio) && !folio_test_anon(folio))
		return folio;
	folio_put(folio);
	return NULL;
}

/* It rises with each access, on the classic LRU and on the multi-generation one. */
static u8 level_of(struct folio *folio)
{
	unsigned long refs = READ_ONCE(*folio_flags(folio, 0)) & LRU_REFS_MASK;

	return folio_test_referenced(folio) + 2 * folio_test_active(folio) +
	       folio_test_workingset(folio) + (refs >> LRU_REFS_PGOFF);
}

static bool level_is_highest(struct folio *folio)
{
	unsigned long flags = READ_ONCE(*folio_flags(folio, 0));

	if (!folio_test_referenced(folio))
		return false;
	if (flags & LRU_GEN_MASK)
		return folio_test_workingset(folio) && (flags & LRU_REFS_MASK) == LRU_REFS_MASK;
	return folio_test_active(folio);
}

static u8 start_probe(struct folio *folio)
{
	if (!level_is_highest(folio))
		return PROBE_WATCHING | level_of(folio);
	folio_clear_referenced(folio);
	return PROBE_BORROWED;
}

/* Returns whether the folio has been used. */
static bool end_probe(struct folio *folio, u8 probe)
{
	bool used;

	if (probe != PROBE_BORROWED)
		return level_of(folio) > (probe & ~PROBE_WATCHING);
	used = folio_test_referenced(folio);
	folio_set_referenced(folio);
	return used;
}

/* Returns whether the page was used since *@probe was started, if it was. */
static bool end_probe_of(struct page *page, u8 *probe)
{
	struct folio *folio = *probe ? get_cache_folio(page) : NULL;
	bool used = folio && end_probe(folio, *probe);

	if (folio)
		folio_put(folio);
	*probe = 0;
	return used;
}

unsigned int vh_end_probes(struct vh_frame *frame)
{
	unsigned int used = 0, i;

	if (!pfn_to_online_page(frame->pfn))
		return 0;
	for (i = 0; i < VH_CACHE_PROBES; i++)
		used += VH_PROBE_STRIDE * end_probe_of(probed_page(frame, i), &frame->probes[i]);
	for (i = 0; frame->pages && i < VH_FRAME_PAGES; i++) {
		if (end_probe_of(pfn_to_page(frame->pfn + i), &frame->pages->probes[i])) {
			vh_note_page_use(frame, frame->pfn + i, 0, 0);
			used++;
		}
	}
	return used;
}

static void probe_each_page(struct vh_frame *frame)
{
	struct folio *last = NULL;
	unsigned int i;

	for (i = 0; i < VH_FRAME_PAGES; i++) {
		struct folio *folio = get_cache_folio(pfn_to_page(frame->pfn + i));

		if (!folio)
			continue;
		if (folio != last && !folio_test_unevictable(folio))
			frame->pages->probes[i] = start_probe(folio);
		last = folio;
		folio_put(folio);
	}
	vh_pace();
}

/* Slab, page tables and the like */
static bool is_kernel_page(struct page *page)
{
	return !PageLRU(page) && !PageOffline(page) && (vh_page_has_user(page) || PageSlab(page));
}

static void start_probes(struct vh_frame *frame)
{
	struct folio *last = NULL;
	unsigned int opaque = 0, i;

	for (i = 0; i < VH_CACHE_PROBES; i++) {
		struct page *page = probed_page(frame, i);
		struct folio *folio = get_cache_folio(page);

		if (!folio) {
			opaque += is_kernel_page(page);
			continue;
		}
		/* The kernel does not note accesses to what it cannot evict, such as ramfs. */
		if (folio_test_unevictable(folio))
			opaque += !folio_mapped(folio);
		else if (folio != last && !frame->pages)
			frame->probes[i] = start_probe(folio);
		last = folio;
		folio_put(folio);
	}
	frame->opaque = frame->opaque ? opaque > OPAQUE_UNTIL : opaque >= OPAQUE_FROM;
	if (frame->pages)
		probe_each_page(frame);
}

static bool is_pinned(struct page *page)
{
	struct folio *folio = page_folio(page);
	bool pinned;

	/* A base page keeps its pins in its reference count, so most need no closer look. */
	if (!PageCompound(page) && page_ref_count(page) < GUP_PIN_COUNTING_BIAS)
		return false;
	if (!PageLRU(page) || !folio_try_get(folio))
		return false;
	pinned = page_folio(page) == folio && folio_maybe_dma_pinned(folio);
	folio_put(folio);
	return pinned;
}

static void look_for_pins(struct vh_frame *frame)
{
	unsigned int probes = frame->content <= VH_BASE_PAGES ? VH_CACHE_PROBES : 1;

	while (probes--) {
		if (is_pinned(probed_page(frame, probes)))
			vh_frame_note_unseen_use(frame);
	}
}

/*
 * Finds may be rare, so each counts for several samples. A single find may come from a
 * backup, so it only keeps the frame from being cold.
 */
static void note_use(struct vh_frame *frame, bool found)
{
	if (found) {
		frame->found_again = frame->hot_samples_left;
		frame->hot_samples_left = HOT_SAMPLES;
	}
	if (!frame->hot_samples_left)
		return;
	frame->hot_samples_left--;
	vh_frame_touch(frame, found || frame->found_again);
}

void vh_sample_cache(void)
{
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		/* The scan's word on the frame may be older than an offlining. */
		bool readable = frame->content != VH_ABSENT && pfn_to_online_page(frame->pfn);
		unsigned int used = vh_end_probes(frame);
		bool found = vh_counts_as_use(used, frame->sorted);

		/* Probes that find use stay, since few of the frame's pages may have any. */
		if (!found)
			frame->probe_offset = (frame->probe_offset + OFFSET_STEP) % VH_PROBE_STRIDE;
		vh_frame_touch(frame, used);
		note_use(frame, found);

		frame->unseen_samples_left -= !!frame->unseen_samples_left;
		if (readable)
			look_for_pins(frame);
		if (readable && frame->content <= VH_BASE_PAGES && !vh_frame_reserved(frame))
			start_probes(frame);
		else
			frame->opaque = false;
	}
}

void vh_stop_sampling_cache(void)
{
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		vh_end_probes(frame);
		frame->hot_samples_left = 0;
	}
}
