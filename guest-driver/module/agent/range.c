// SPDX-License-Identifier: GPL-2.0-only
#include <linux/highmem.h>

#include "agent/count.h"
#include "agent/range.h"
#include "agent/shared.h"
#include "pool/reservation.h"

/* A survey leaves a range out if its first so many pages are all another's too. */
#define FOREIGN_GIVE_UP 16

struct range_walk {
	struct vh_agent_range *range;
	int nid;
	struct vh_frame *last;
	/* One frame, and how many pages are at their own offsets in it */
	struct vh_frame *home;
	unsigned int at_home;
	/* The agent is about to act on it. */
	bool inspecting;
	struct folio *held;
};

bool vh_is_range(struct vm_area_struct *vma, unsigned long addr)
{
	return vma_is_anonymous(vma) && !(vma->vm_flags & (VM_SHARED | VM_SPECIAL)) &&
	       vh_holds_range(vma, addr);
}

static u16 flags_of(struct vm_area_struct *vma)
{
	u16 flags = 0;

	if (vma->vm_flags & VM_HUGEPAGE)
		flags |= VH_RANGE_ADVISED;
	if (vma->vm_flags & VM_LOCKED)
		flags |= VH_RANGE_LOCKED;
	if (vh_vma_forbids_thp(vma))
		flags |= VH_RANGE_FORBIDDEN;
	return flags;
}

static bool is_shared(struct page *page)
{
	struct folio *folio = page_folio(page);
	int mappings = atomic_read(&page->_mapcount) + 1;

	if (folio_test_large(folio))
		mappings += folio_entire_mapcount(folio);
	return mappings > 1 || folio_test_ksm(folio);
}

/* Returns the first page, if they are the process's own. */
static struct page *count_pages(struct range_walk *walk, unsigned long pfn, unsigned int pages)
{
	struct page *page = pfn_to_online_page(pfn);

	/* Of the pages that are not anonymous, only the zero pages get here. */
	if (page && !folio_test_anon(page_folio(page)))
		return NULL;
	walk->last = vh_frame_near(walk->last, pfn);
	vh_range_count(walk->range, walk->last, pages, walk->inspecting);
	if (!page || is_shared(page)) {
		walk->range->foreign += pages;
		return NULL;
	}
	walk->nid = page_to_nid(page);
	return page;
}

static void count_huge_page(struct range_walk *walk, pmd_t pmd)
{
	struct page *page;

	walk->range->flags |= VH_RANGE_HUGE;
	if (!pmd_present(pmd)) {
		walk->range->foreign = VH_FRAME_PAGES;
		return;
	}
	page = count_pages(walk, pmd_pfn(pmd), VH_FRAME_PAGES);
	if (page && walk->inspecting) {
		walk->held = page_folio(page);
		folio_get(walk->held);
	}
}

static void count_base_page(struct range_walk *walk, unsigned long pfn, unsigned long index)
{
	struct page *page = count_pages(walk, pfn, 1);

	if (!VH_COLLAPSES_IN_PLACE || !page || PageCompound(page) || pfn % VH_FRAME_PAGES != index)
		return;
	if (!walk->home)
		walk->home = vh_frame_find(pfn >> VH_FRAME_ORDER);
	walk->at_home += walk->home && walk->home->pfn == pfn - index;
}

/* Then the range has its frame already, and needs none from the pool. */
static bool collapses_in_place(struct range_walk *walk)
{
	struct vh_agent_range *range = walk->range;

	return walk->home && walk->at_home == range->mapped && range->on_host_huge &&
	       !(range->flags & VH_RANGE_LOCKED) &&
	       range->mapped + vh_reservation_unused(walk->home) == VH_FRAME_PAGES;
}

static void count_table(void *arg, pmd_t *pmd, pte_t *pte, unsigned long pages)
{
	struct range_walk *walk = arg;

	if (!pte) {
		count_huge_page(walk, *pmd);
		return;
	}
	for (; pages; pages--, pte++) {
		pte_t value = ptep_get(pte);

		if (pte_present(value))
			count_base_page(walk, pte_pfn(value), VH_FRAME_PAGES - pages);
		else if (!pte_none(value))
			walk->range->foreign++;
		/* It cannot be promoted, and a hundred forked workers may all map it. */
		if (!walk->inspecting && walk->range->foreign == FOREIGN_GIVE_UP &&
		    walk->range->mapped <= FOREIGN_GIVE_UP)
			return;
	}
}

static void describe(struct range_walk *walk, struct vm_area_struct *vma)
{
	struct vh_agent_range *range = walk->range;

	walk->nid = NUMA_NO_NODE;
	range->space = vh_space_id(vma->vm_mm);
	range->flags = flags_of(vma);
	vh_visit_table(vma->vm_mm, range->address, range->address + HPAGE_PMD_SIZE, count_table,
		       walk);
	range->flags |= vh_range_frame_flags(walk->nid);
	if (collapses_in_place(walk))
		range->flags |= VH_RANGE_FRAME_READY;
}

/* @range has its process, its address and its used pages. Returns whether it counts. */
bool vh_survey_range(struct vh_survey *survey, struct vm_area_struct *vma,
		     struct vh_agent_range range)
{
	struct range_walk walk = { .range = &range };

	describe(&walk, vma);
	vh_survey_add(survey, &range);
	return vh_worth_listing(&range);
}

static unsigned int count_zero_pages(struct folio *folio)
{
	unsigned int zero = 0;
	long i;

	for (i = 0; i < folio_nr_pages(folio); i++) {
		struct page *page = folio_page(folio, i);

		/* Reading poisoned memory would be a machine check. */
		zero += !PageHWPoison(page) && !memchr_inv(page_address(page), 0, PAGE_SIZE);
	}
	return zero;
}

int vh_inspect_range(struct vh_agent_range *range)
{
	struct range_walk walk = { .range = range, .inspecting = true };
	struct mm_struct *mm = vh_lock_space(range->pid, range->space);
	struct vm_area_struct *vma;
	int ret = -EFAULT;

	if (IS_ERR(mm))
		return PTR_ERR(mm);
	*range = (struct vh_agent_range){ .pid = range->pid, .address = range->address };
	vma = vma_lookup(mm, range->address);
	if (vma && vh_is_range(vma, range->address)) {
		describe(&walk, vma);
		ret = 0;
	} else if (vma && vh_is_shared_memory(vma) && vh_describe_shared(vma, range, true)) {
		ret = 0;
	}
	vh_unlock_space(mm);

	if (walk.held) {
		range->zero = count_zero_pages(walk.held);
		folio_put(walk.held);
	}
	return ret;
}
