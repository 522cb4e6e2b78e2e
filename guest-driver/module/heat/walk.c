// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mmu_notifier.h>
#include <linux/pid.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/smp.h>

#include "agent/range.h"
#include "agent/shared.h"
#include "base/isolation.h"
#include "heat/accessed.h"
#include "heat/walk.h"

/* How many page tables to read before letting go of the mmap lock */
#define BATCH_TABLES		64
#define SKIPPED_VMAS		(VM_PFNMAP | VM_IO | VM_HUGETLB)

/* What a process's last walk found, in the low bits of its memo */
#define MEMO_SURVEYED		1
#define MEMO_HAS_RANGES		2
#define MEMO_BITS		2

struct process_walk {
	/* NULL unless an agent is listening */
	struct vh_survey *survey;
	struct mm_struct *mm;
	pid_t pid;
	/* It has not run, and has no private range that the agent would miss. */
	bool idle;
	bool has_ranges;
	/* The end of the last private range that was surveyed. Small mappings share one. */
	unsigned long surveyed_to;
	struct vh_table_sample sample;
};

/* By PID: how much it had run at its last walk, and what that found */
static DEFINE_XARRAY(memos);
/* The worker's, since they are too large for its stack */
static struct cpumask thread_cpus;
static struct cpumask to_flush;

/* Samples one page table's worth, or skips a hole. Returns where to go on. */
static unsigned long sample_at(struct process_walk *walk, struct vm_area_struct *vma,
			       unsigned long addr)
{
	struct vh_agent_range range = { .pid = walk->pid, .address = addr };
	unsigned long next;

	walk->sample.used = 0;
	next = vh_visit_table(walk->mm, addr, vma->vm_end, vh_sample_table, &walk->sample);
	range.used = walk->sample.used;
	if (!walk->survey)
		return next;
	if (vh_is_shared_memory(vma))
		return vh_survey_shared(walk->survey, vma, range, next);
	if (vh_is_private_memory(vma) && addr >= walk->surveyed_to) {
		range.address &= HPAGE_PMD_MASK;
		walk->surveyed_to = range.address + HPAGE_PMD_SIZE;
		walk->has_ranges |= vh_survey_range(walk->survey, vma, range);
	}
	return next;
}

static bool can_skip(struct process_walk *walk, struct vm_area_struct *vma)
{
	struct vh_survey *survey = walk->survey;

	if (vma->vm_flags & SKIPPED_VMAS)
		return true;
	/* The first process to map some shared memory lists it for all, even if it is idle. */
	return walk->idle && !(survey && vh_is_shared_memory(vma) &&
			       !vh_listed_by_another(survey, vma));
}

/* Returns where to go on, or 0 at the end of the address space. */
static unsigned long sample_batch(struct process_walk *walk, unsigned long addr)
{
	struct vm_area_struct *vma = NULL;
	int tables;

	for (tables = 0; tables < BATCH_TABLES; tables++) {
		if (!vma || addr >= vma->vm_end)
			vma = find_vma(walk->mm, addr);
		if (!vma)
			return 0;
		if (can_skip(walk, vma))
			addr = vma->vm_end;
		else
			addr = sample_at(walk, vma, max(addr, vma->vm_start));
	}
	return addr;
}

/* Returns whether it got to the end. */
static bool sample_mm(struct process_walk *walk)
{
	unsigned long addr = 0;

	while (vh_lock_mm(walk->mm)) {
		addr = sample_batch(walk, addr);
		mmap_read_unlock(walk->mm);
		if (!addr)
			return true;
		cond_resched();
	}
	return false;
}

/*
 * Call under RCU. Sets thread_cpus to where the process's threads last ran, and
 * returns a figure that changes whenever one of them runs.
 */
static unsigned long read_threads(struct pid *pid)
{
	struct task_struct *leader = pid_task(pid, PIDTYPE_TGID), *thread;
	unsigned long runtime = 0;

	cpumask_clear(&thread_cpus);
	if (!leader)
		return 0;
	for_each_thread(leader, thread) {
		runtime += READ_ONCE(thread->se.sum_exec_runtime);
		__cpumask_set_cpu(task_cpu(thread), &thread_cpus);
	}
	return runtime;
}

static bool is_idle(const struct process_walk *walk, unsigned long stamp)
{
	unsigned long memo = xa_to_value(xa_load(&memos, walk->pid));

	/* Without ticks, the scheduler's figure is seconds old. A device needs no CPU. */
	if (walk->sample.isolated || walk->sample.has_secondary_mmu || memo >> MEMO_BITS != stamp)
		return false;
	return !walk->survey || (memo & (MEMO_SURVEYED | MEMO_HAS_RANGES)) == MEMO_SURVEYED;
}

static void walk_process(struct vh_walk *all, struct process_walk *walk, unsigned long runtime)
{
	unsigned long stamp = (runtime + vh_space_id(walk->mm)) & LONG_MAX >> MEMO_BITS;

	walk->sample.user = vh_space_id(walk->mm) % VH_USER_TAGS;
	walk->sample.isolated = cpumask_intersects(&thread_cpus, vh_isolated_cpus());
	walk->sample.has_secondary_mmu = mm_has_notifiers(walk->mm);
	walk->idle = is_idle(walk, stamp);
	if (walk->idle && !walk->survey)
		return;

	if (sample_mm(walk)) {
		unsigned long memo = stamp << MEMO_BITS | (walk->survey ? MEMO_SURVEYED : 0) |
				     (walk->has_ranges ? MEMO_HAS_RANGES : 0);

		xa_store(&memos, walk->pid, xa_mk_value(memo), GFP_NOWAIT | __GFP_NOWARN);
	} else if (!walk->idle) {
		__set_bit(walk->sample.user, all->missed);
	}
	/* A CPU does not set the bit again while it has the entry in its TLB. */
	if (walk->sample.cleared_any)
		cpumask_or(&to_flush, &to_flush, &thread_cpus);
}

/* Those after @after and up to @last have exited. */
static void forget_between(unsigned long after, unsigned long last)
{
	unsigned long pid;
	void *memo;

	xa_for_each_range(&memos, pid, memo, after + 1, last)
		xa_erase(&memos, pid);
}

static void flush_tlb_here(void *unused)
{
	vh_flush_user_tlb();
}

void vh_walk_processes(struct vh_walk *all)
{
	/* A collapse interrupts every CPU. */
	struct vh_survey *survey = vh_has_isolated_cpus() ? NULL : vh_survey_begin();
	pid_t last = 0;

	cpumask_clear(&to_flush);
	for (;;) {
		struct process_walk walk = { .survey = survey, .sample.recheck = all->recheck };
		unsigned long runtime;
		struct pid *pid;

		rcu_read_lock();
		pid = find_ge_pid(last + 1, &init_pid_ns);
		walk.pid = pid_nr(pid);
		walk.mm = vh_process_mm(pid);
		runtime = read_threads(pid);
		rcu_read_unlock();

		forget_between(last, walk.pid ? walk.pid - !!walk.mm : PID_MAX_LIMIT);
		if (!walk.pid)
			break;
		if (walk.mm) {
			walk_process(all, &walk, runtime);
			/* If it has exited meanwhile, freeing its memory is not our job. */
			mmput_async(walk.mm);
		}
		last = walk.pid;
		cond_resched();
	}

	if (survey) {
		vh_forget_segments(survey);
		vh_survey_publish(survey);
	}
	on_each_cpu_mask(&to_flush, flush_tlb_here, NULL, true);
}

void vh_forget_processes(void)
{
	xa_destroy(&memos);
}
