// SPDX-License-Identifier: GPL-2.0-only
#include <linux/shmem_fs.h>
#include <linux/slab.h>

#include "heat/count.h"
#include "heat/shared.h"

/* A survey does without shared memory rather than cause reclaim. */
#define SEGMENT_GFP	(GFP_NOWAIT | __GFP_NOWARN)
#define NOT_LISTED	xa_mk_value(U32_MAX)

/* One piece of shared memory, within one survey */
struct segment {
	u64 first_space;
	/* For each range that has been described, its index in the survey */
	struct xarray ranges;
};

bool vh_is_shared_memory(struct vm_area_struct *vma)
{
	return vma->vm_flags & VM_MAYSHARE && vma->vm_file && shmem_mapping(vma->vm_file->f_mapping);
}

static pgoff_t index_at(struct vm_area_struct *vma, unsigned long addr)
{
	return vma->vm_pgoff + ((addr - vma->vm_start) >> PAGE_SHIFT);
}

static u16 flags_of(struct vm_area_struct *vma, unsigned long addr)
{
	struct super_block *sb = vma->vm_file->f_mapping->host->i_sb;
	struct shmem_sb_info *mount = sb->s_fs_info;
	u16 flags = VH_RANGE_SHARED;

	if (vma->vm_flags & VM_HUGEPAGE)
		flags |= VH_RANGE_ADVISED;
	if (vma->vm_flags & VM_LOCKED || mapping_unevictable(vma->vm_file->f_mapping))
		flags |= VH_RANGE_LOCKED;
	if (vma->vm_flags & VM_NOHUGEPAGE || userfaultfd_armed(vma) || vh_process_forbids_thp(vma))
		flags |= VH_RANGE_FORBIDDEN;
	/* Zero is huge=never. The kernel keeps the name of that to itself. */
	if (!(sb->s_flags & SB_KERNMOUNT))
		flags |= VH_RANGE_MOUNTED | (READ_ONCE(mount->huge) ? 0 : VH_RANGE_MOUNT_NEVER);
	if (!IS_ALIGNED(index_at(vma, addr), VH_FRAME_PAGES))
		flags |= VH_RANGE_SKEWED;
	return flags;
}

static void note_page_table(void *found, pmd_t *pmd, pte_t *pte, unsigned long pages)
{
	*(bool *)found = pte;
}

/* Then its faults map base pages, also if they are parts of a huge page. */
static bool has_page_table(struct vm_area_struct *vma, unsigned long addr)
{
	bool found = false;

	vh_visit_table(vma->vm_mm, addr, addr + HPAGE_PMD_SIZE, note_page_table, &found);
	return found;
}

/* It takes no references, so a folio that it counts may be gone already. */
static void count_pages(struct xarray *pages, pgoff_t first, struct vh_agent_range *range,
			struct vh_range_owner *owner, bool to_promote)
{
	void *entry = xa_load(pages, first);
	bool huge = entry && !xa_is_value(entry) &&
		    entry == xa_load(pages, first + VH_FRAME_PAGES - 1);
	unsigned int step = huge ? VH_FRAME_PAGES : 1;
	XA_STATE(cursor, pages, first);
	struct vh_frame *frame = NULL;
	struct page *page;
	unsigned int i;

	rcu_read_lock();
	for (i = 0; i < VH_FRAME_PAGES; i += step) {
		void *slot = i ? xas_next(&cursor) : xas_load(&cursor);

		/* A sibling goes on with the last folio. Other internal entries are being changed. */
		if (!xa_is_sibling(slot))
			entry = xa_is_internal(slot) ? NULL : slot;
		/* A value stands for a page in swap. */
		if (xa_is_value(entry)) {
			range->foreign += step;
		} else if (entry) {
			frame = vh_frame_near(frame, folio_pfn(entry));
			vh_range_count(range, frame, step, to_promote);
			page = pfn_to_online_page(folio_pfn(entry));
			if (page)
				range->flags |= vh_range_owner_flags(owner, page);
		}
	}
	rcu_read_unlock();
	if (huge)
		range->flags |= VH_RANGE_HUGE;
}

static u16 in_pieces(u16 flags)
{
	return (flags & ~VH_RANGE_HUGE) | VH_RANGE_PIECEMEAL;
}

/* @range has its process and its address. Returns false if that is not a range. */
bool vh_describe_shared(struct vm_area_struct *vma, struct vh_agent_range *range, bool to_promote)
{
	struct address_space *mapping = vma->vm_file->f_mapping;
	pgoff_t first = index_at(vma, range->address);
	struct vh_range_owner owner;

	if (!vh_holds_range(vma, range->address) ||
	    first + VH_FRAME_PAGES > i_size_read(mapping->host) >> PAGE_SHIFT)
		return false;

	range->space = vh_space_id(vma->vm_mm);
	range->flags = flags_of(vma, range->address);
	owner = vh_range_owner_of(vma->vm_mm);
	count_pages(&mapping->i_pages, first, range, &owner, to_promote);
	range->flags |= vh_range_frame_flags(owner.nid);
	if (range->flags & VH_RANGE_HUGE && has_page_table(vma, range->address))
		range->flags = in_pieces(range->flags);
	return true;
}

static unsigned long key_of(struct vm_area_struct *vma)
{
	return (unsigned long)vma->vm_file->f_mapping / sizeof(struct address_space);
}

bool vh_listed_by_another(struct vh_survey *survey, struct vm_area_struct *vma)
{
	struct segment *segment = xa_load(&survey->segments, key_of(vma));

	return segment && segment->first_space != vh_space_id(vma->vm_mm);
}

static struct segment *segment_of(struct vh_survey *survey, struct vm_area_struct *vma)
{
	unsigned long key = key_of(vma);
	struct segment *segment = xa_load(&survey->segments, key);

	if (segment)
		return segment;
	segment = kmalloc(sizeof(*segment), SEGMENT_GFP);
	if (!segment)
		return NULL;
	segment->first_space = vh_space_id(vma->vm_mm);
	xa_init(&segment->ranges);
	if (xa_insert(&survey->segments, key, segment, SEGMENT_GFP)) {
		kfree(segment);
		return NULL;
	}
	return segment;
}

/* For a range that the survey has already, from another process */
static void add_user(struct vh_survey *survey, struct vh_agent_range *listed,
		     struct vm_area_struct *vma, struct vh_agent_range range)
{
	listed->used = min_t(unsigned int, listed->used + range.used, VH_FRAME_PAGES);
	if (vma->vm_flags & VM_LOCKED)
		listed->flags |= VH_RANGE_LOCKED;
	if (!range.used || !(listed->flags & (VH_RANGE_HUGE | VH_RANGE_PIECEMEAL)) ||
	    !has_page_table(vma, range.address))
		return;
	range.space = vh_space_id(vma->vm_mm);
	range.flags = in_pieces(flags_of(vma, range.address));
	range.mapped = listed->mapped;
	range.on_host_huge = listed->on_host_huge;
	vh_survey_add(survey, &range);
}

static void survey_range(struct vh_survey *survey, struct segment *segment,
			 struct vm_area_struct *vma, struct vh_agent_range range)
{
	/* A process that cannot have a huge page there does not speak for one that can. */
	bool unfit = flags_of(vma, range.address) & (VH_RANGE_FORBIDDEN | VH_RANGE_SKEWED);
	unsigned long key = 2 * (index_at(vma, range.address) >> VH_FRAME_ORDER) + unfit;
	void *known = xa_load(&segment->ranges, key);

	if (known) {
		if (known != NOT_LISTED)
			add_user(survey, &survey->ranges[xa_to_value(known)], vma, range);
	} else if (vh_describe_shared(vma, &range, false)) {
		known = vh_survey_add(survey, &range) ? xa_mk_value(survey->count - 1) : NOT_LISTED;
		xa_store(&segment->ranges, key, known, SEGMENT_GFP);
	}
}

/* The next range before @limit that has any page, whether or not this process maps it */
static unsigned long next_with_pages(struct vm_area_struct *vma, unsigned long addr,
				     unsigned long limit)
{
	unsigned long from = pmd_addr_end(addr, limit), index = index_at(vma, from);

	if (from == limit || !xa_find(&vma->vm_file->f_mapping->i_pages, &index,
				      index_at(vma, limit) - 1, XA_PRESENT))
		return limit;
	return max(from, (vma->vm_start + ((index - vma->vm_pgoff) << PAGE_SHIFT)) & HPAGE_PMD_MASK);
}

/*
 * @range has its process, its address and its used pages. @next is where the page
 * tables go on. Returns where the survey should.
 */
unsigned long vh_survey_shared(struct vh_survey *survey, struct vm_area_struct *vma,
			       struct vh_agent_range range, unsigned long next)
{
	struct segment *segment = segment_of(survey, vma);

	if (!segment)
		return next;
	if (vh_holds_range(vma, range.address))
		survey_range(survey, segment, vma, range);

	/*
	 * The oldest process lists every range, though it may touch none. So the agent
	 * can follow them while the others come and go.
	 */
	if (segment->first_space == vh_space_id(vma->vm_mm))
		return next_with_pages(vma, range.address, next);
	return next;
}

void vh_forget_segments(struct vh_survey *survey)
{
	struct segment *segment;
	unsigned long key;

	xa_for_each(&survey->segments, key, segment) {
		xa_destroy(&segment->ranges);
		kfree(segment);
	}
	xa_destroy(&survey->segments);
}
