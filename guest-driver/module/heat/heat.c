// SPDX-License-Identifier: GPL-2.0-only
#include <linux/page_idle.h>
#include <linux/pid.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>
#include <linux/smp.h>
#include <asm/tlbflush.h>

#include "agent/range.h"
#include "agent/shared.h"
#include "base/worker.h"
#include "heat/cache.h"
#include "heat/heat.h"

#define SAMPLE_PERIOD		(2 * HZ)
/* Samples rest this many times as long as they take. */
#define SAMPLE_REST_FACTOR	50
/* How many page tables to read before letting go of the mmap lock */
#define BATCH_TABLES		64
#define SKIPPED_VMAS		(VM_PFNMAP | VM_IO | VM_HUGETLB)

struct heat_walk {
	/* NULL unless an agent is listening */
	struct vh_survey *survey;
	struct mm_struct *mm;
	pid_t pid;
	bool cleared_any;

	/* Within one page table: pages used again, and the last folio marked */
	unsigned int used;
	struct folio *marked;
	bool used_before;
};

static unsigned long sampled_at;
static unsigned long sample_due;
/* How long the last one took */
static u64 sample_ns;

int vh_heat_init(void)
{
	sampled_at = jiffies;
	sample_due = sampled_at;
	sample_ns = 0;
	return 0;
}

bool vh_heat_sampled(void)
{
	return sample_ns;
}

u8 vh_frame_heat(const struct vh_frame *frame)
{
	bool unseen_use = frame->state == VIRTIO_HUGEPAGE_GUEST_BASE &&
			  (frame->opaque || !vh_cache_use_is_known());

	if (!frame->usable || frame->hugetlb || (unseen_use && !(frame->history & VH_LATELY_USED)))
		return VIRTIO_HUGEPAGE_HEAT_UNKNOWN;
	return max_t(u8, frame->history, VIRTIO_HUGEPAGE_HEAT_COLD);
}

/*
 * Tells reclaim of the accessed bit that we took, or it would take the page for
 * idle. A new page lacks the mark, so it also tells whether it was used before.
 */
static bool mark_used(struct folio *folio)
{
	bool before;

	if (IS_ENABLED(CONFIG_PAGE_IDLE_FLAG)) {
		before = folio_test_young(folio);
		folio_set_young(folio);
	} else {
		before = folio_test_referenced(folio);
		folio_set_referenced(folio);
	}
	return before;
}

static void sample_entry(struct heat_walk *walk, void *entry, unsigned long pfn, unsigned int pages)
{
	struct page *page = pfn_to_online_page(pfn);
	struct vh_frame *frame = vh_frame_find(pfn >> VH_FRAME_ORDER);

	if (!page || !frame || !folio_test_lru(page_folio(page)))
		return;
	if (!test_and_clear_bit(_PAGE_BIT_ACCESSED, entry))
		return;
	if (page_folio(page) != walk->marked) {
		walk->marked = page_folio(page);
		walk->used_before = mark_used(walk->marked);
	}
	if (walk->used_before)
		walk->used += pages;
	frame->history |= VH_JUST_USED;
	walk->cleared_any = true;
}

static void sample_table(void *arg, pmd_t *pmd, pte_t *pte, unsigned long pages)
{
	struct heat_walk *walk = arg;

	walk->marked = NULL;
	if (!pte && pmd_present(*pmd))
		sample_entry(walk, pmd, pmd_pfn(*pmd), VH_FRAME_PAGES);
	for (; pte && pages; pages--, pte++) {
		pte_t value = ptep_get(pte);

		if (pte_present(value) && pte_young(value) && !pte_special(value))
			sample_entry(walk, pte, pte_pfn(value), 1);
	}
}

/* Samples one page table's worth, or skips a hole. Returns where to go on. */
static unsigned long sample_at(struct heat_walk *walk, struct vm_area_struct *vma,
			       unsigned long addr)
{
	struct vh_agent_range range = { .pid = walk->pid, .address = addr };
	unsigned long next;

	walk->used = 0;
	next = vh_visit_table(walk->mm, addr, vma->vm_end, sample_table, walk);
	range.used = walk->used;
	if (!walk->survey)
		return next;
	if (walk->survey->with_shared && vh_is_shared_memory(vma))
		return vh_survey_shared(walk->survey, vma, range, next);
	if (vh_is_range(vma, addr))
		vh_survey_range(walk->survey, vma, range);
	return next;
}

/* Returns where to go on, or 0 at the end of the address space. */
static unsigned long sample_batch(struct heat_walk *walk, unsigned long addr)
{
	struct vm_area_struct *vma = NULL;
	int tables;

	for (tables = 0; tables < BATCH_TABLES; tables++) {
		if (!vma || addr >= vma->vm_end)
			vma = find_vma(walk->mm, addr);
		if (!vma)
			return 0;
		if (vma->vm_flags & SKIPPED_VMAS)
			addr = vma->vm_end;
		else
			addr = sample_at(walk, vma, max(addr, vma->vm_start));
	}
	return addr;
}

static void sample_mm(struct heat_walk *walk)
{
	unsigned long addr = 0;

	while (vh_lock_mm(walk->mm)) {
		addr = sample_batch(walk, addr);
		mmap_read_unlock(walk->mm);
		if (!addr)
			break;
		cond_resched();
	}
}

static void sample_processes(struct heat_walk *walk)
{
	struct pid *pid;

	do {
		rcu_read_lock();
		pid = find_ge_pid(walk->pid + 1, &init_pid_ns);
		walk->pid = pid_nr(pid);
		walk->mm = vh_process_mm(pid);
		rcu_read_unlock();

		if (walk->mm) {
			sample_mm(walk);
			/* If it has exited meanwhile, freeing its memory is not our job. */
			mmput_async(walk->mm);
		}
		cond_resched();
	} while (pid);
}

static void flush_tlb_here(void *unused)
{
	__flush_tlb_all();
}

void vh_sample_heat(void)
{
	unsigned long start = jiffies, periods = (start - sampled_at) / SAMPLE_PERIOD;
	struct heat_walk walk = {};
	u64 start_ns = ktime_get_ns();
	struct vh_frame *frame;
	unsigned long rest;

	if (time_before(start, sample_due))
		return;

	/* A frame cools with time, also when the quota makes samples rare. */
	periods = clamp_t(unsigned long, periods, 1, BITS_PER_BYTE);
	vh_for_each_frame(frame)
		frame->history >>= periods;
	walk.survey = vh_survey_begin();
	sample_processes(&walk);
	if (walk.survey) {
		vh_forget_segments(walk.survey);
		vh_survey_publish(walk.survey);
	}
	vh_sample_cache();

	/* A CPU does not set the bit again while it has the entry in its TLB. */
	if (walk.cleared_any)
		on_each_cpu(flush_tlb_here, NULL, true);

	sampled_at = start;
	rest = vh_rest_after(&sample_ns, ktime_get_ns() - start_ns, SAMPLE_REST_FACTOR);
	sample_due = start + max_t(unsigned long, SAMPLE_PERIOD, rest);
}
