// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mmu_notifier.h>
#include <linux/pid.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/smp.h>

#include "frames/worker.h"
#include "heat/range.h"
#include "heat/shared.h"
#include "heat/walk.h"
#include "kernel/isolation.h"

/* How many page tables to read before letting go of the mmap lock */
#define BATCH_TABLES		64
#define SKIPPED_VMAS		(VM_PFNMAP | VM_IO | VM_HUGETLB)

/* What a process's last walk found, in the low bits of its memo */
#define MEMO_SURVEYED		1
#define MEMO_HAS_RANGES		2
#define MEMO_BITS		2

/* By PID: how much it had run at its last walk, and what that found */
static DEFINE_XARRAY(memos);
/* Under vh_lock(). They are too large for the stack. */
static struct cpumask thread_cpus;
static struct cpumask to_flush;

/* Samples one page table's worth, or skips a hole. Returns where to go on. */
static unsigned long sample_at(struct vh_walk *walk, struct vm_area_struct *vma, unsigned long addr)
{
	struct vh_process_walk *process = &walk->process;
	struct vh_agent_range range = { .pid = process->pid, .address = addr };
	unsigned long next;

	process->sample.used = 0;
	process->sample.address = addr;
	process->sample.is_anonymous = vma_is_anonymous(vma);
	next = vh_visit_table(vma->vm_mm, addr, vma->vm_end, vh_sample_table, &process->sample);
	range.used = process->sample.used;
	if (!walk->survey)
		return next;
	if (vh_is_shared_memory(vma))
		return vh_survey_shared(walk->survey, vma, range, next);
	if (vh_is_private_memory(vma) && addr >= process->surveyed_to) {
		range.address &= HPAGE_PMD_MASK;
		process->surveyed_to = range.address + HPAGE_PMD_SIZE;
		process->has_ranges |= vh_survey_range(walk->survey, vma, range);
	}
	return next;
}

static bool can_skip(struct vh_walk *walk, struct vm_area_struct *vma)
{
	struct vh_survey *survey = walk->survey;

	if (vma->vm_flags & SKIPPED_VMAS)
		return true;
	/* The first process to map some shared memory lists it for all, even if it is idle. */
	return walk->process.idle && !(survey && vh_is_shared_memory(vma) &&
				       !vh_listed_by_another(survey, vma));
}

/* Samples for the rest of a slice. Returns whether it reached the end of the address space. */
static bool sample_batch(struct vh_walk *walk, struct mm_struct *mm)
{
	struct vh_process_walk *process = &walk->process;
	struct vm_area_struct *vma = NULL;
	int tables = 0;

	do {
		if (!vma || process->addr >= vma->vm_end)
			vma = find_vma(mm, process->addr);
		if (!vma)
			return true;
		if (can_skip(walk, vma))
			process->addr = vma->vm_end;
		else
			process->addr = sample_at(walk, vma, max(process->addr, vma->vm_start));
	} while (++tables < BATCH_TABLES && !vh_slice_is_over());
	return false;
}

/* Returns 0, -EBUSY if the mmap lock stays taken, or -EAGAIN at the @deadline. */
static int sample_mm(struct vh_walk *walk, struct mm_struct *mm, unsigned long deadline)
{
	while (vh_lock_mm(mm)) {
		bool done = sample_batch(walk, mm);

		mmap_read_unlock(mm);
		if (done)
			return 0;
		if (time_after(jiffies, deadline))
			return -EAGAIN;
		vh_pace();
	}
	return -EBUSY;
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

static bool is_idle(const struct vh_walk *walk)
{
	const struct vh_process_walk *process = &walk->process;
	unsigned long memo = xa_to_value(xa_load(&memos, process->pid));

	/* Without ticks, the scheduler's figure is seconds old. A device needs no CPU. */
	if (process->sample.isolated || process->sample.has_secondary_mmu ||
	    memo >> MEMO_BITS != process->stamp)
		return false;
	return !walk->survey || (memo & (MEMO_SURVEYED | MEMO_HAS_RANGES)) == MEMO_SURVEYED;
}

static void begin_process(struct vh_walk *walk, pid_t pid, struct mm_struct *mm,
			  unsigned long runtime)
{
	walk->process = (struct vh_process_walk){
		.pid = pid,
		.space = vh_space_id(mm),
		.stamp = (runtime + vh_space_id(mm)) & LONG_MAX >> MEMO_BITS,
		.sample.pid = pid,
		.sample.user = vh_space_id(mm) % VH_USER_TAGS,
		.sample.recheck = walk->recheck,
		.sample.isolated = cpumask_intersects(&thread_cpus, vh_isolated_cpus()),
		.sample.has_secondary_mmu = mm_has_notifiers(mm),
	};
	walk->process.idle = is_idle(walk);
}

/* Returns false if the next round has to go on with this process. */
static bool walk_process(struct vh_walk *walk, struct mm_struct *mm, unsigned long deadline)
{
	struct vh_process_walk *process = &walk->process;
	int ret;

	if (process->idle && !walk->survey)
		return true;
	ret = sample_mm(walk, mm, deadline);
	if (!ret) {
		unsigned long memo = process->stamp << MEMO_BITS | (walk->survey ? MEMO_SURVEYED : 0) |
				     (process->has_ranges ? MEMO_HAS_RANGES : 0);

		xa_store(&memos, process->pid, xa_mk_value(memo), GFP_NOWAIT | __GFP_NOWARN);
	} else if (ret == -EBUSY && !process->idle) {
		__set_bit(process->sample.user, walk->missed);
	}
	/* A CPU does not set the bit again while it has the entry in its TLB. */
	if (process->sample.cleared_any)
		cpumask_or(&to_flush, &to_flush, &thread_cpus);
	return ret != -EAGAIN;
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

static void walk_next_process(struct vh_walk *walk, unsigned long deadline)
{
	struct mm_struct *mm;
	unsigned long runtime;
	struct pid *next;
	pid_t pid;

	rcu_read_lock();
	next = find_ge_pid(walk->last_pid + 1, &init_pid_ns);
	pid = pid_nr(next);
	mm = vh_process_mm(next);
	runtime = read_threads(next);
	rcu_read_unlock();

	forget_between(walk->last_pid, pid ? pid - !!mm : PID_MAX_LIMIT);
	walk->under_way = pid;
	walk->last_pid = pid;
	if (!mm)
		return;
	if (pid != walk->process.pid || vh_space_id(mm) != walk->process.space)
		begin_process(walk, pid, mm, runtime);
	if (!walk_process(walk, mm, deadline))
		walk->last_pid = pid - 1;
	/* If it has exited meanwhile, freeing its memory is not our job. */
	mmput_async(mm);
}

void vh_begin_walk(struct vh_walk *walk, bool recheck, struct vh_survey *survey)
{
	*walk = (struct vh_walk){ .under_way = true, .recheck = recheck, .survey = survey };
}

void vh_walk_processes(struct vh_walk *walk)
{
	unsigned long deadline = jiffies + VH_TURN;

	cpumask_clear(&to_flush);
	do {
		walk_next_process(walk, deadline);
		vh_pace();
	} while (walk->under_way && !time_after(jiffies, deadline));
	/* A thread may have moved to an isolated CPU since its process's walk began. */
	cpumask_andnot(&to_flush, &to_flush, vh_isolated_cpus());
	on_each_cpu_mask(&to_flush, flush_tlb_here, NULL, true);

	if (!walk->under_way && walk->survey) {
		vh_forget_segments(walk->survey);
		vh_survey_publish(walk->survey);
		walk->survey = NULL;
	}
}

void vh_abandon_walk(struct vh_walk *walk)
{
	if (walk->survey) {
		vh_forget_segments(walk->survey);
		vh_survey_put(walk->survey);
	}
	*walk = (struct vh_walk){};
	xa_destroy(&memos);
}
