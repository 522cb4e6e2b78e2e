// SPDX-License-Identifier: GPL-2.0-only
#include <linux/delay.h>
#include <linux/pid.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "kernel/space.h"

/* The pauses double, and add up to about 50 ms. */
#define LOCK_TRIES		6
#define FIRST_PAUSE_US		500

/* Call under RCU. A leader may have exited while its other threads run on. */
struct mm_struct *vh_process_mm(struct pid *pid)
{
	struct task_struct *leader = pid_task(pid, PIDTYPE_TGID), *thread;

	if (!leader)
		return NULL;
	for_each_thread(leader, thread) {
		struct mm_struct *mm = get_task_mm(thread);

		if (mm)
			return mm;
	}
	return NULL;
}

/* One stuck process must not stop us, so this does not wait long. */
bool vh_lock_mm(struct mm_struct *mm)
{
	int tries;

	for (tries = 0; tries < LOCK_TRIES; tries++) {
		if (mmap_read_trylock(mm))
			return true;
		usleep_range(FIRST_PAUSE_US << tries, 2 * FIRST_PAUSE_US << tries);
	}
	return false;
}

struct mm_struct *vh_find_mm(u32 pid)
{
	struct mm_struct *mm;

	rcu_read_lock();
	mm = pid <= INT_MAX ? vh_process_mm(find_pid_ns(pid, &init_pid_ns)) : NULL;
	rcu_read_unlock();
	return mm;
}

struct mm_struct *vh_lock_space(u32 pid, u64 space)
{
	struct mm_struct *mm = vh_find_mm(pid);
	int err = -ESRCH;

	if (!mm)
		return ERR_PTR(err);
	if (vh_space_id(mm) == space) {
		if (vh_lock_mm(mm))
			return mm;
		err = -EAGAIN;
	}
	mmput(mm);
	return ERR_PTR(err);
}

void vh_unlock_space(struct mm_struct *mm)
{
	mmap_read_unlock(mm);
	mmput(mm);
}

/* The lock on the PMD also keeps the page table below it from being freed. */
static void visit_pmd(struct mm_struct *mm, pmd_t *pmd, unsigned long addr, unsigned long pages,
		      vh_table_visitor *visit, void *arg)
{
	spinlock_t *pmd_ptl = pmd_lock(mm, pmd);
	pmd_t value = *pmd;

	if (!pmd_none(value) && (!pmd_present(value) || pmd_leaf(value))) {
		visit(arg, pmd, NULL, pages);
	} else if (pmd_present(value) && !pmd_bad(value)) {
		spinlock_t *ptl = pte_lockptr(mm, pmd);
		pte_t *pte = pte_offset_kernel(pmd, addr);

		if (ptl == pmd_ptl) {
			visit(arg, pmd, pte, pages);
		} else {
			spin_lock_nested(ptl, SINGLE_DEPTH_NESTING);
			visit(arg, pmd, pte, pages);
			spin_unlock(ptl);
		}
	}
	spin_unlock(pmd_ptl);
}

/*
 * Visits one page table's worth, or skips a hole, under the mmap lock. A huge
 * page may be in migration, and so not present. Returns where to go on.
 */
unsigned long vh_visit_table(struct mm_struct *mm, unsigned long addr, unsigned long end,
			     vh_table_visitor *visit, void *arg)
{
	pgd_t *pgd = pgd_offset(mm, addr);
	p4d_t *p4d;
	pud_t *pud;

	if (pgd_none(READ_ONCE(*pgd)))
		return pgd_addr_end(addr, end);
	p4d = p4d_offset(pgd, addr);
	if (p4d_none(READ_ONCE(*p4d)))
		return p4d_addr_end(addr, end);
	pud = pud_offset(p4d, addr);
	if (!pud_present(READ_ONCE(*pud)) || pud_leaf(READ_ONCE(*pud)))
		return pud_addr_end(addr, end);

	end = pmd_addr_end(addr, end);
	visit_pmd(mm, pmd_offset(pud, addr), addr, (end - addr) >> PAGE_SHIFT, visit, arg);
	return end;
}
