/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds processes, and walks their page tables. */
#ifndef VIRTIO_HUGEPAGE_SPACE_H
#define VIRTIO_HUGEPAGE_SPACE_H

#include <linux/userfaultfd_k.h>

#include "kernel/compat.h"

/* Called with the table locked. @pte is NULL if @pmd maps a huge page. */
typedef void vh_table_visitor(void *arg, pmd_t *pmd, pte_t *pte, unsigned long pages);

struct mm_struct *vh_process_mm(struct pid *pid);
/* Returns a reference, or NULL. */
struct mm_struct *vh_find_mm(u32 pid);
bool vh_lock_mm(struct mm_struct *mm);
/* Returns a reference with the mmap lock held, if the process still has that space. */
struct mm_struct *vh_lock_space(u32 pid, u64 space);
void vh_unlock_space(struct mm_struct *mm);
unsigned long vh_visit_table(struct mm_struct *mm, unsigned long addr, unsigned long end,
			     vh_table_visitor *visit, void *arg);

/* Unlike a PID, it is never used again, and it changes with exec(). */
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

#endif
