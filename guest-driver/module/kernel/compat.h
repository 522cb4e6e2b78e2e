/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * All that differs between kernels. The other files are written for Linux 6.12.
 * probes.c and Kbuild find out what this kernel has.
 */
#ifndef VIRTIO_HUGEPAGE_COMPAT_H
#define VIRTIO_HUGEPAGE_COMPAT_H

#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/sched/coredump.h>
#include <linux/shrinker.h>
#include <linux/slab.h>
#include <linux/swap.h>
#include <linux/timer.h>
#include <linux/virtio_config.h>
#include <asm/tlbflush.h>

#include "probed.h"

#ifndef VH_HAVE_WORKING_PROBES
#error "the compile probes do not work with this kernel: see the *.probe.log files"
#endif

#if !defined(CONFIG_X86_64) || !defined(CONFIG_TRANSPARENT_HUGEPAGE) || \
	!defined(CONFIG_CONTIG_ALLOC)
#error "virtio_hugepage needs x86-64, TRANSPARENT_HUGEPAGE and CONTIG_ALLOC"
#endif

#define VH_FRAME_ORDER		HPAGE_PMD_ORDER
#define VH_FRAME_PAGES		(1UL << VH_FRAME_ORDER)

/* MAX_ORDER is one more than this before 6.4, and equal to it from then on. */
#ifndef MAX_PAGE_ORDER
#define MAX_PAGE_ORDER ilog2(MAX_ORDER_NR_PAGES)
#endif

/*
 * The function that every huge page allocation goes through. Its first four
 * arguments are the same on all kernels. A frozen page has no reference.
 */
#if defined(VH_EXPORTS___alloc_frozen_pages_noprof)
/* Exported, but declared only inside mm/. We take its address and never call it. */
void __alloc_frozen_pages_noprof(void);
#define VH_ALLOCATOR		__alloc_frozen_pages_noprof
#define VH_ALLOCATOR_FREEZES	true
#elif defined(VH_EXPORTS___alloc_pages_noprof)
#define VH_ALLOCATOR		__alloc_pages_noprof
#define VH_ALLOCATOR_FREEZES	false
#else
#define VH_ALLOCATOR		__alloc_pages
#define VH_ALLOCATOR_FREEZES	false
#endif

/* The function that allocates for an anonymous fault: gfp, order, VMA and address */
#ifdef VH_EXPORTS_vma_alloc_folio_noprof
#define VH_VMA_ALLOCATOR	vma_alloc_folio_noprof
#else
#define VH_VMA_ALLOCATOR	vma_alloc_folio
#endif

#if defined(VH_HAVE_PAGE_SOURCE) && defined(CONFIG_THP_COLLAPSE_IN_PLACE)
#define VH_COLLAPSES_IN_PLACE	true
#else
#define VH_COLLAPSES_IN_PLACE	false
#endif

/*
 * Takes the frame at @pfn from whoever has it; what was in it moves elsewhere.
 * It becomes a compound page with one reference. @zero is __GFP_ZERO or 0.
 */
int vh_alloc_frame_at(unsigned long pfn, gfp_t zero);

/* The same for base pages. Give them back with free_contig_range(). */
int vh_alloc_pages_at(unsigned long pfn, unsigned long count);

/* A page that may outlive the module */
struct page *vh_alloc_base_page(int nid, gfp_t gfp);

/* Base pages, in any frame that is free now. NULL if none is. */
struct page *vh_alloc_split_frame(void);

/* Makes a frame of such pages what vh_alloc_frame_at() gives. If it fails, they are freed. */
int vh_join_frame(unsigned long pfn, gfp_t zero);

/* Whether the allocator keeps it for atomic allocations or CMA. Taking it would end that. */
bool vh_frame_is_set_aside(unsigned long pfn);

/*
 * Turns a frame from vh_alloc_frame_at() into base pages with one reference each.
 * It fails if somebody is looking at the frame just now.
 */
bool vh_take_frame_apart(struct page *head);

#ifdef VH_EXPORTS_page_reporting_order
/* Exported, but declared only inside mm/ */
extern unsigned int page_reporting_order;
#endif

/* Whether a balloon reports free pages. Linux 6.1 does not tell, and needs no care. */
bool vh_reports_free_pages(void);

#ifndef VH_HAVE_SHRINKER_ALLOC

struct vh_shrinker {
	struct shrinker shrinker;
	const char *name;
};

static inline struct shrinker *shrinker_alloc(unsigned int flags, const char *name)
{
	struct vh_shrinker *outer = kzalloc(sizeof(*outer), GFP_KERNEL);

	if (!outer)
		return NULL;
	outer->shrinker.flags = flags;
	outer->name = name;
	return &outer->shrinker;
}

/* This is safe also if registering has failed. */
static inline void shrinker_free(struct shrinker *shrinker)
{
	unregister_shrinker(shrinker);
	kfree(container_of(shrinker, struct vh_shrinker, shrinker));
}

#endif

/* Unlike shrinker_register(), the older call can fail. */
static inline int vh_shrinker_register(struct shrinker *shrinker)
{
#ifdef VH_HAVE_SHRINKER_ALLOC
	shrinker_register(shrinker);
	return 0;
#else
	return register_shrinker(shrinker, "%s",
				 container_of(shrinker, struct vh_shrinker, shrinker)->name);
#endif
}

static inline bool vh_process_forbids_thp(struct vm_area_struct *vma)
{
#ifdef MMF_DISABLE_THP_EXCEPT_ADVISED
	/* The kernel would take our MADV_COLLAPSE for the process's own advice. */
	return mm_flags_test(MMF_DISABLE_THP_COMPLETELY, vma->vm_mm) ||
	       (mm_flags_test(MMF_DISABLE_THP_EXCEPT_ADVISED, vma->vm_mm) &&
		!(vma->vm_flags & VM_HUGEPAGE));
#else
	return test_bit(MMF_DISABLE_THP, &vma->vm_mm->flags);
#endif
}

#ifndef VH_HAVE_TIMER_DELETE
#define timer_delete_sync del_timer_sync
#endif

#ifndef VH_HAVE_RECLAIM_ACCOUNTING
static inline void mm_account_reclaimed_pages(unsigned long pages)
{
	if (current->reclaim_state)
		current->reclaim_state->reclaimed_slab += pages;
}
#endif

/* For a large folio that no PMD maps */
bool vh_folio_has_unmapped_page(struct folio *folio);

/* Call with interrupts off. */
void vh_flush_user_tlb(void);

#ifndef VH_HAVE_VIRTQUEUE_INFO
struct virtqueue_info {
	const char *name;
	vq_callback_t *callback;
};

int vh_find_vqs(struct virtio_device *vdev, unsigned int nvqs, struct virtqueue *vqs[],
		struct virtqueue_info info[], struct irq_affinity *affinity);
#define virtio_find_vqs vh_find_vqs
#endif

#endif
