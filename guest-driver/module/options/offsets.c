// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <linux/slab.h>

#include "frames/pool.h"
#include "frames/scan.h"
#include "kernel/space.h"
#include "options/fit.h"
#include "options/offsets.h"
#include "options/reservation.h"

/* A stock kernel copies all the same, so it gains nothing. */
static bool offsets = VH_COLLAPSES_IN_PLACE;
module_param(offsets, bool, 0444);
MODULE_PARM_DESC(offsets,
		 "Place base pages at matching offsets (default Y if the kernel promotes in place)");

/* These stay in the pool, for those who need a huge page now. */
#define KEPT_FRAMES	4
/* The list of runs is as old as the last round. */
#define TARGET_TRIES	4

struct vh_offsets {
	/* The reservation lock guards it. */
	struct vh_fit fit;
	/* The next list, under vh_lock() */
	struct vh_run runs[VH_MAX_RUNS];
};

/* NULL without matching offsets */
static struct vh_offsets *state;

bool vh_offsets_enabled(void)
{
	return offsets;
}

void vh_offsets_exit(void)
{
	kvfree(state);
}

int vh_offsets_init(void)
{
	if (!offsets)
		return 0;
	/* A base page fault expects a zeroed page. */
	vh_pool_zero_frames();
	state = kvzalloc(sizeof(*state), GFP_KERNEL);
	return state ? 0 : -ENOMEM;
}

void vh_list_runs(void)
{
	unsigned int length = 0;
	struct vh_frame *frame;

	if (!state)
		return;
	vh_for_each_frame(frame) {
		/* Frame 0 is never usable, so it can mean none. */
		if (vh_frame_booked(frame))
			length = vh_runs_add(state->runs, length, frame->pfn >> VH_FRAME_ORDER,
					     vh_frame_nid(frame),
					     frame->host == VIRTIO_HUGEPAGE_HOST_HUGE);
	}
	raw_spin_lock(&vh_reservation_lock);
	memcpy(state->fit.runs, state->runs, length * sizeof(*state->runs));
	state->fit.nr_runs = length;
	raw_spin_unlock(&vh_reservation_lock);
}

static struct page *choose_frame(const struct vh_wish *wish)
{
	struct vh_fit *fit = &state->fit;
	int tries;

	for (tries = 0; tries < TARGET_TRIES; tries++) {
		u64 target = vh_fit_target(fit, wish);
		struct page *page;

		if (!target)
			break;
		page = vh_pool_take_frame(vh_frame_find(target), wish->nid);
		if (page)
			return page;
		vh_fit_refuse(fit, wish);
	}
	return vh_pool_take(wish->nid);
}

static void open_reservation(const struct vh_wish *wish)
{
	struct vh_reservation *reservation = vh_reservation_alloc(wish->space, wish->range);
	struct page *head = NULL;

	if (!reservation)
		return;
	raw_spin_lock(&vh_reservation_lock);
	/* Another thread may have been quicker. */
	if (!vh_reservation_find(wish->space, wish->range))
		head = choose_frame(wish);
	if (head && vh_take_frame_apart(head)) {
		vh_reservation_open(reservation, head);
		reservation = NULL;
		head = NULL;
	}
	raw_spin_unlock(&vh_reservation_lock);

	kfree(reservation);
	if (head)
		__free_pages(head, VH_FRAME_ORDER);
}

/* A heap that grows by brk() reaches the end of a range long after it has begun it. */
static unsigned long end_of_ranges(struct vm_area_struct *vma)
{
	struct mm_struct *mm = vma->vm_mm;
	bool heap = vma->vm_start < READ_ONCE(mm->brk) && vma->vm_end > READ_ONCE(mm->start_brk);

	if (heap && vma->vm_end - vma->vm_start >= HPAGE_PMD_SIZE)
		return DIV_ROUND_UP(vma->vm_end, HPAGE_PMD_SIZE);
	return vma->vm_end / HPAGE_PMD_SIZE;
}

/* In an anonymous VMA, only the zero page is special. */
static void note_pages(void *any, pmd_t *pmd, pte_t *pte, unsigned long pages)
{
	for (; pte && pages; pages--, pte++) {
		pte_t value = ptep_get(pte);

		if (!pte_none(value) && !(pte_present(value) && pte_special(value)))
			break;
	}
	*(bool *)any = pages;
}

static bool has_pages(struct mm_struct *mm, unsigned long range)
{
	bool any = false;

	vh_visit_table(mm, range * HPAGE_PMD_SIZE, (range + 1) * HPAGE_PMD_SIZE, note_pages, &any);
	return any;
}

static int local_node(void)
{
	return vh_first_allowed_node(GFP_HIGHUSER_MOVABLE, numa_node_id(), NULL);
}

static void consider_reservation(struct vm_area_struct *vma, unsigned long range)
{
	struct vh_wish wish = {
		.space = vh_space_id(vma->vm_mm),
		.range = range,
		.start = DIV_ROUND_UP(vma->vm_start, HPAGE_PMD_SIZE),
		.end = end_of_ranges(vma),
	};

	if (range < wish.start || range >= wish.end)
		return;
	wish.nid = local_node();
	if (wish.nid == NUMA_NO_NODE)
		return;
	/* A range with a page elsewhere will be copied in any case. */
	if (vh_pool_count_on(wish.nid) > KEPT_FRAMES + READ_ONCE(vh_needs(wish.nid)->to_realign) &&
	    !has_pages(vma->vm_mm, range))
		open_reservation(&wish);
}

struct page *vh_place_base(struct vm_area_struct *vma, unsigned long addr)
{
	unsigned long range = addr / HPAGE_PMD_SIZE;
	struct vh_reservation *reservation;
	u64 space;

	if (!vh_pool_is_open() || !state || vma->vm_flags & VM_LOCKED ||
	    vh_vma_forbids_thp(vma))
		return NULL;
	space = vh_space_id(vma->vm_mm);
	reservation = vh_reservation_find(space, range);
	/* On a healthy host, what is booked is for the agent's promotions. */
	if (!reservation && vh_scarce()) {
		consider_reservation(vma, range);
		reservation = vh_reservation_find(space, range);
	}
	/* A thread on another node still gets a page that is near to it. */
	if (!reservation || (nr_online_nodes > 1 && vh_reservation_nid(reservation) != local_node()))
		return NULL;
	return vh_reservation_take(reservation, pte_index(addr));
}
