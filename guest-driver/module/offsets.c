// SPDX-License-Identifier: GPL-2.0-only
/*
 * GEMINI's matching offsets: the base pages of a range that may become huge go to
 * their own places in one booked frame, where they can be promoted without a copy.
 */
#include <linux/module.h>
#include <linux/slab.h>

#include "fit.h"
#include "space.h"

/* A stock kernel copies all the same, so it gains nothing. */
static bool offsets = VH_COLLAPSES_IN_PLACE;
module_param(offsets, bool, 0444);
MODULE_PARM_DESC(offsets,
		 "Place base pages at matching offsets (default Y if the kernel promotes in place)");

/* These stay in the pool, for those who need a huge page now. */
#define KEPT_FRAMES	4
/* The list of runs is up to a second old. */
#define TARGET_TRIES	4

struct vh_offsets {
	/* The parcel lock guards it. */
	struct vh_fit fit;
	/* The worker's, for the next list */
	struct vh_run runs[VH_MAX_RUNS];
};

int vh_offsets_init(struct virtio_hugepage *vh)
{
	if (!offsets)
		return 0;
	vh->offsets = kvzalloc(sizeof(*vh->offsets), GFP_KERNEL);
	return vh->offsets ? 0 : -ENOMEM;
}

void vh_list_runs(struct virtio_hugepage *vh)
{
	struct vh_offsets *state = vh->offsets;
	unsigned int length = 0;
	struct vh_frame *frame;

	if (!state)
		return;
	vh_for_each_frame(vh, frame) {
		/* Frame 0 is never usable, so it can mean none. */
		if (vh_frame_booked(frame))
			length = vh_runs_add(state->runs, length, frame->pfn >> VH_FRAME_ORDER,
					     vh_frame_nid(frame),
					     frame->host == VIRTIO_HUGEPAGE_HOST_HUGE);
	}
	raw_spin_lock(&vh->pool.parcel_lock);
	memcpy(state->fit.runs, state->runs, length * sizeof(*state->runs));
	state->fit.nr_runs = length;
	raw_spin_unlock(&vh->pool.parcel_lock);
}

static struct page *choose_frame(struct virtio_hugepage *vh, const struct vh_wish *wish)
{
	struct vh_fit *fit = &vh->offsets->fit;
	int tries;

	for (tries = 0; tries < TARGET_TRIES; tries++) {
		u64 target = vh_fit_target(fit, wish);
		struct page *page;

		if (!target)
			break;
		page = vh_pool_take_frame(vh, vh_frame_find(vh, target), wish->nid);
		if (page)
			return page;
		vh_fit_refuse(fit, wish);
	}
	return vh_pool_take(vh, wish->nid);
}

static void open_parcel(struct virtio_hugepage *vh, const struct vh_wish *wish)
{
	struct vh_parcel *parcel = vh_parcel_alloc(wish->space, wish->range);
	struct page *head = NULL;

	if (!parcel)
		return;
	raw_spin_lock(&vh->pool.parcel_lock);
	/* Another thread may have been quicker. */
	if (!vh_parcel_find(wish->space, wish->range))
		head = choose_frame(vh, wish);
	if (head && vh_take_frame_apart(head)) {
		vh_parcel_open(vh, parcel, head);
		parcel = NULL;
		head = NULL;
	}
	raw_spin_unlock(&vh->pool.parcel_lock);

	kfree(parcel);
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

static void consider_parcel(struct virtio_hugepage *vh, struct vm_area_struct *vma,
			    unsigned long range)
{
	struct vh_wish wish = {
		.space = vh_space_id(vma->vm_mm),
		.range = range,
		.start = DIV_ROUND_UP(vma->vm_start, HPAGE_PMD_SIZE),
		.end = end_of_ranges(vma),
	};
	struct vh_node_pool *node;

	if (range < wish.start || range >= wish.end)
		return;
	wish.nid = local_node();
	if (wish.nid == NUMA_NO_NODE)
		return;
	node = &vh->pool.nodes[wish.nid];
	/* A range with a page elsewhere will be copied in any case. */
	if (READ_ONCE(node->count) > KEPT_FRAMES + READ_ONCE(node->to_realign) &&
	    !has_pages(vma->vm_mm, range))
		open_parcel(vh, &wish);
}

/*
 * The zeroed page for a fault, or NULL. @vma is anonymous and has no memory policy.
 * Call under RCU, and without a page table lock.
 */
struct page *vh_place_base(struct virtio_hugepage *vh, struct vm_area_struct *vma,
			   unsigned long addr)
{
	unsigned long range = addr / HPAGE_PMD_SIZE;
	struct vh_parcel *parcel;
	u64 space;

	if (!vh->offsets || vma->vm_flags & VM_LOCKED || vh_vma_forbids_thp(vma))
		return NULL;
	space = vh_space_id(vma->vm_mm);
	parcel = vh_parcel_find(space, range);
	/* On a healthy host, what is booked is for the agent's promotions. */
	if (!parcel && READ_ONCE(vh->scarce)) {
		consider_parcel(vh, vma, range);
		parcel = vh_parcel_find(space, range);
	}
	/* A thread on another node still gets a page that is near to it. */
	if (!parcel || (nr_online_nodes > 1 && vh_parcel_nid(parcel) != local_node()))
		return NULL;
	return vh_parcel_take(parcel, pte_index(addr));
}
