// SPDX-License-Identifier: GPL-2.0-only
#include <linux/memcontrol.h>
#include <linux/pid.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>

#include "interfaces/process.h"
#include "kernel/space.h"

/* A fault that a cgroup cannot pay for would have one of its tasks killed. */
#define PREFAULT_CGROUP_ROOM	(8 * HPAGE_PMD_SIZE)

/* With @at_peak, it is the room below memory.max that the cgroup has never used. */
static u64 cgroup_room(struct mm_struct *mm, bool at_peak)
{
	unsigned long room = PAGE_COUNTER_MAX;
#ifdef CONFIG_MEMCG
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(mm);
	struct page_counter *counter;

	for (counter = memcg ? &memcg->memory : NULL; counter; counter = counter->parent) {
		unsigned long max = READ_ONCE(counter->max), high = READ_ONCE(counter->high);
		unsigned long now = page_counter_read(counter);
		unsigned long most = at_peak ? READ_ONCE(counter->watermark) : now;

		room = min3(room, max - min(max, most), high - min(high, now));
	}
	mem_cgroup_put(memcg);
#endif
	return (u64)room << PAGE_SHIFT;
}

int vh_describe_process(struct vh_agent_process *process)
{
	struct mm_struct *mm;

	if (process->reserved)
		return -EINVAL;
	mm = vh_find_mm(process->pid);
	if (!mm)
		return -ESRCH;

	process->space = vh_space_id(mm);
	process->cgroup_room = cgroup_room(mm, true);
	process->mmap_base = mm->mmap_base;
	spin_lock(&mm->arg_lock);
	process->code_start = mm->start_code;
	process->code_end = mm->end_code;
	process->data_start = mm->start_data;
	process->data_end = mm->end_data;
	process->heap_start = mm->start_brk;
	process->heap_end = mm->brk;
	spin_unlock(&mm->arg_lock);
	mmput(mm);
	return 0;
}

static void note_taken(void *taken, pmd_t *pmd, pte_t *pte, unsigned long pages)
{
	*(bool *)taken = !pte || !pte_none(ptep_get(pte));
}

/* A fault anywhere else would swap a page in, or copy a shared one. */
static bool is_hole(struct mm_struct *mm, unsigned long addr)
{
	bool taken = false;

	vh_visit_table(mm, addr, addr + PAGE_SIZE, note_taken, &taken);
	return !taken;
}

/* A fault from outside follows our cpuset and memory policy, not the process's. */
static bool is_bound_to_nodes(u32 pid, struct vm_area_struct *vma)
{
	bool bound = false;
#ifdef CONFIG_NUMA
	struct task_struct *task;

	if (num_node_state(N_MEMORY) == 1)
		return false;
	rcu_read_lock();
	task = pid_task(find_pid_ns(pid, &init_pid_ns), PIDTYPE_TGID);
	bound = !task || READ_ONCE(task->mempolicy) || vma->vm_policy;
#ifdef CONFIG_CPUSETS
	bound = bound || !nodes_subset(node_states[N_MEMORY], task->mems_allowed);
#endif
	rcu_read_unlock();
#endif
	return bound;
}

static int fault_holes(u32 pid, struct mm_struct *mm, unsigned long addr, unsigned long end)
{
	struct vm_area_struct *vma = vma_lookup(mm, addr);
	int ret = 0;

	/* With userfaultfd, the fault would wait for the process. */
	if (!vma || end > vma->vm_end || !vma_is_anonymous(vma) || userfaultfd_armed(vma) ||
	    (vma->vm_flags & (VM_WRITE | VM_SHARED | VM_GROWSDOWN)) != VM_WRITE ||
	    is_bound_to_nodes(pid, vma))
		return -EFAULT;

	for (; addr < end && !ret; addr += PAGE_SIZE) {
		if (!is_hole(mm, addr))
			continue;
		if (cgroup_room(mm, false) < PREFAULT_CGROUP_ROOM)
			return -ENOMEM;
		ret = fixup_user_fault(mm, addr, FAULT_FLAG_WRITE | FAULT_FLAG_REMOTE, NULL);
		cond_resched();
	}
	return ret;
}

int vh_prefault(const struct vh_agent_prefault *request)
{
	u64 addr = request->address, bytes = (u64)request->pages << PAGE_SHIFT;
	struct mm_struct *mm;
	int ret;

	if (!bytes || !PAGE_ALIGNED(addr) || addr >= TASK_SIZE_MAX ||
	    (addr & ~HPAGE_PMD_MASK) + bytes > HPAGE_PMD_SIZE)
		return -EINVAL;
	mm = vh_lock_space(request->pid, request->space);
	if (IS_ERR(mm))
		return PTR_ERR(mm);
	ret = fault_holes(request->pid, mm, addr, addr + bytes);
	vh_unlock_space(mm);
	return ret;
}
