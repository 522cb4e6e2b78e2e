// SPDX-License-Identifier: GPL-2.0-only
#include <linux/highmem.h>

#include "heat/accessed.h"
#include "heat/count.h"
#include "heat/range.h"
#include "heat/shared.h"
#include "options/reservation.h"

/* A survey leaves a range out if its first so many pages are all another's too. */
#define FOREIGN_GIVE_UP 16

struct range_walk {
	struct vh_agent_range *range;
	struct vh_range_owner owner;
	struct vh_frame *last;
	struct folio *last_folio;
	/* One frame, and how many pages are at their own offsets in it */
	struct vh_frame *home;
	unsigned int at_home;
	/* The agent is about to act on it. */
	bool inspecting;
	/* No mapping covers the range, so all that matters is whether it is stranded. */
	bool in_pieces;
	struct folio *held;
};

bool vh_is_private_memory(struct vm_area_struct *vma)
{
	return vma_is_anonymous(vma) && !(vma->vm_flags & (VM_SHARED | VM_SPECIAL));
}

static u16 flags_of(struct vm_area_struct *vma, unsigned long addr)
{
	u16 flags = 0;

	if (vma->vm_flags & VM_HUGEPAGE)
		flags |= VH_RANGE_ADVISED;
	if (vma->vm_flags & VM_LOCKED)
		flags |= VH_RANGE_LOCKED;
	if (vh_vma_forbids_thp(vma) || !vh_holds_range(vma, addr))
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

	/* These are the huge zero page, and the file pages of a neighbouring mapping. */
	if (page && !folio_test_anon(page_folio(page)))
		return NULL;
	walk->last = vh_frame_near(walk->last, pfn);
	vh_range_count(walk->range, walk->last, pages, walk->inspecting);
	if (!page || is_shared(page)) {
		walk->range->foreign += pages;
		return NULL;
	}
	walk->range->flags |= vh_range_owner_flags(&walk->owner, page);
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

static void note_if_stranded(struct range_walk *walk, struct folio *folio, pte_t pte,
			     unsigned long index)
{
	if (folio == walk->last_folio)
		return;
	walk->last_folio = folio;
	if (folio_test_pmd_mappable(folio) && vh_folio_has_unmapped_page(folio)) {
		walk->range->flags |= VH_RANGE_STRANDED | (pte_write(pte) ? 0 : VH_RANGE_FORKED);
		walk->range->stranded_at = index;
	}
}

static void count_base_page(struct range_walk *walk, pte_t pte, unsigned long index)
{
	unsigned long pfn = pte_pfn(pte);
	struct page *page;

	/* Every process has many such ranges. This spares most of their pages a cache miss. */
	if (walk->in_pieces && pfn % VH_FRAME_PAGES != index)
		return;
	/* A collapse would copy a page that reclaim may drop, and so make it permanent. */
	if (pte_special(pte) || vh_lazily_freed_folio(pte))
		return;
	page = count_pages(walk, pfn, 1);
	if (page)
		note_if_stranded(walk, page_folio(page), pte, index);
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
			count_base_page(walk, value, VH_FRAME_PAGES - pages);
		else if (!pte_none(value))
			walk->range->foreign++;
		/* It cannot be promoted, and a hundred forked workers may all map it. */
		if (!walk->inspecting && walk->range->foreign == FOREIGN_GIVE_UP &&
		    walk->range->mapped <= FOREIGN_GIVE_UP)
			return;
	}
}

/* @vma may cover only a part of the range. That is enough to keep its page table alive. */
static void describe(struct range_walk *walk, struct vm_area_struct *vma)
{
	struct vh_agent_range *range = walk->range;

	walk->in_pieces = !vh_holds_range(vma, range->address);
	walk->owner = vh_range_owner_of(vma->vm_mm);
	range->space = vh_space_id(vma->vm_mm);
	range->flags = flags_of(vma, range->address);
	rcu_read_lock();
	vh_visit_table(vma->vm_mm, range->address, range->address + HPAGE_PMD_SIZE, count_table,
		       walk);
	rcu_read_unlock();
	range->flags |= vh_range_frame_flags(walk->owner.nid);
	if (collapses_in_place(walk))
		range->flags |= VH_RANGE_FRAME_READY;
}

/* @range has its process, its address and its used pages. Returns whether it counts. */
bool vh_survey_range(struct vh_survey *survey, struct vm_area_struct *vma,
		     struct vh_agent_range range)
{
	struct range_walk walk = { .range = &range };

	describe(&walk, vma);
	if (walk.in_pieces && !(range.flags & VH_RANGE_STRANDED))
		return false;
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

/* The first private mapping in the range, as in a survey, or else any that starts it */
static struct vm_area_struct *mapping_of(struct mm_struct *mm, unsigned long addr)
{
	VMA_ITERATOR(vmi, mm, addr);
	struct vm_area_struct *vma;

	if (!IS_ALIGNED(addr, HPAGE_PMD_SIZE) || addr >= TASK_SIZE_MAX)
		return NULL;
	for_each_vma_range(vmi, vma, addr + HPAGE_PMD_SIZE) {
		if (vh_is_private_memory(vma))
			return vma;
	}
	return vma_lookup(mm, addr);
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
	vma = mapping_of(mm, range->address);
	if (vma && vh_is_private_memory(vma)) {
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
