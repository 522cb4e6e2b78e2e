/* SPDX-License-Identifier: GPL-2.0-only */
/* Processes' address spaces, as the heat sampler and the agent see them */
#ifndef VIRTIO_HUGEPAGE_SPACE_H
#define VIRTIO_HUGEPAGE_SPACE_H

#include <linux/kref.h>
#include <linux/userfaultfd_k.h>

#include "driver.h"

struct vh_survey {
	struct kref ref;
	u64 sequence;
	u32 room;
	u32 count;
	/* Ranges that found no room. The next survey is that much larger. */
	u32 missed;
	/* While it is made: what shared memory it has met, by address_space */
	bool with_shared;
	struct xarray segments;
	struct vh_agent_range ranges[];
};

/* Called with the table locked. @pte is NULL if @pmd maps a huge page. */
typedef void vh_table_visitor(void *arg, pmd_t *pmd, pte_t *pte, unsigned long pages);

/* space.c */
struct mm_struct *vh_process_mm(struct pid *pid);
bool vh_lock_mm(struct mm_struct *mm);
unsigned long vh_visit_table(struct mm_struct *mm, unsigned long addr, unsigned long end,
			     vh_table_visitor *visit, void *arg);
int vh_describe_process(struct vh_agent_process *process);
int vh_prefault(const struct vh_agent_prefault *request);
struct mm_struct *vh_lock_space(u32 pid, u64 space);
void vh_unlock_space(struct mm_struct *mm);

static inline u64 vh_space_id(const struct mm_struct *mm)
{
	return mm->context.ctx_id;
}

static inline bool vh_vma_forbids_thp(struct vm_area_struct *vma)
{
	const vm_flags_t others = VM_NOHUGEPAGE | VM_GROWSDOWN | VM_SHARED;

	return (vma->vm_flags & (others | VM_WRITE)) != VM_WRITE || userfaultfd_armed(vma) ||
	       vh_process_forbids_thp(vma);
}

static inline bool vh_holds_range(struct vm_area_struct *vma, unsigned long addr)
{
	return IS_ALIGNED(addr, HPAGE_PMD_SIZE) && addr >= vma->vm_start &&
	       addr + HPAGE_PMD_SIZE <= vma->vm_end;
}

/* Returns whether it was added. Sparse ranges are left out, which bounds a survey's size. */
static inline bool vh_survey_add(struct vh_survey *survey, const struct vh_agent_range *range)
{
	if (range->mapped < range->foreign + VH_FRAME_PAGES / 4)
		return false;
	if (survey->count == survey->room) {
		survey->missed++;
		return false;
	}
	survey->ranges[survey->count++] = *range;
	return true;
}

/* Counts pages of a range that lie in the frame with @pfn. */
static inline void vh_range_count(struct virtio_hugepage *vh, struct vh_agent_range *range,
				  unsigned long pfn, unsigned int pages, bool to_promote)
{
	struct vh_frame *frame = vh_frame_find(vh, pfn >> VH_FRAME_ORDER);

	range->mapped += pages;
	if (frame && READ_ONCE(frame->host) == VIRTIO_HUGEPAGE_HOST_HUGE)
		range->on_host_huge += pages;
	if (frame && to_promote && pages < VH_FRAME_PAGES)
		WRITE_ONCE(frame->vacating, true);
}

/* The flags that say what the pool has for a range on that node */
static inline u16 vh_range_frame_flags(struct virtio_hugepage *vh, int nid)
{
	if (nid == NUMA_NO_NODE || !vh_redirect_is_on())
		return 0;
	return (vh_pool_has_backed(vh, nid) ? VH_RANGE_FRAME_READY : 0) |
	       (READ_ONCE(vh->pool.nodes[nid].count) ? VH_RANGE_FRAME_BOOKED : 0);
}

/* range.c */
bool vh_is_range(struct vm_area_struct *vma, unsigned long addr);
void vh_survey_range(struct virtio_hugepage *vh, struct vh_survey *survey,
		     struct vm_area_struct *vma, struct vh_agent_range range);
int vh_inspect_range(struct virtio_hugepage *vh, struct vh_agent_range *range);

/* shared.c */
bool vh_is_shared_memory(struct vm_area_struct *vma);
bool vh_describe_shared(struct virtio_hugepage *vh, struct vm_area_struct *vma,
			struct vh_agent_range *range, bool to_promote);
unsigned long vh_survey_shared(struct virtio_hugepage *vh, struct vh_survey *survey,
			       struct vm_area_struct *vma, struct vh_agent_range range,
			       unsigned long next);
void vh_forget_segments(struct vh_survey *survey);

/* agent.c */
struct vh_survey *vh_survey_begin(void);
void vh_survey_publish(struct vh_survey *survey);

#endif
