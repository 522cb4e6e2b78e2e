// SPDX-License-Identifier: GPL-2.0-only
/* The parts of compat.h that are too long for a header. */
#include <linux/delay.h>
#include <linux/sched.h>
#include <linux/sched/mm.h>

#include "kernel/compat.h"
#include "virtio_hugepage.h"

#define CONTIG_GFP (GFP_KERNEL | __GFP_NOWARN)

/* The tests define VH_FORCE_* to get what the run-time probes find on other kernels. */
#ifdef VH_FORCE_BASE_PAGES
#define FRAME_GFP CONTIG_GFP
#else
#define FRAME_GFP (CONTIG_GFP | __GFP_COMP)
#endif

#ifdef VH_HAVE_CONTIG_FLAGS
#define NOT_CMA ACR_FLAGS_NONE
#else
#define NOT_CMA MIGRATE_MOVABLE
#endif

/*
 * Frames outlive the module. Allocation profiling would tag them with a call
 * site in it, warn at unload, and then keep the module's memory for ever.
 */
#ifndef alloc_hooks
#define alloc_contig_range_noprof alloc_contig_range
#define alloc_pages_node_noprof alloc_pages_node
#endif

/*
 * Migration waits without limit for a locked folio, except in a task with PF_MEMALLOC.
 * Checking the frame first is not enough, since a read can begin in it afterwards.
 */
int vh_alloc_pages_at(unsigned long pfn, unsigned long count)
{
	unsigned int flags = memalloc_noreclaim_save();
	int ret = alloc_contig_range_noprof(pfn, pfn + count, NOT_CMA, CONTIG_GFP);

	memalloc_noreclaim_restore(flags);
	return ret;
}

struct page *vh_alloc_base_page(int nid, gfp_t gfp)
{
	return alloc_pages_node_noprof(nid, gfp, 0);
}

struct page *vh_alloc_split_frame(void)
{
	struct page *page = alloc_pages_node_noprof(NUMA_NO_NODE,
						    GFP_NOWAIT | __GFP_MOVABLE | __GFP_NOWARN,
						    VH_FRAME_ORDER);

	if (page)
		split_page(page, VH_FRAME_ORDER);
	return page;
}

bool vh_reports_free_pages(void)
{
#ifdef VH_EXPORTS_page_reporting_order
	return READ_ONCE(page_reporting_order) <= MAX_PAGE_ORDER;
#else
	return false;
#endif
}

/*
 * The kernel exports nothing for this. What a folio keeps in its tail pages differs
 * from one release to the next, but no release keeps anything in a fresh base page.
 */
bool vh_take_frame_apart(struct page *head)
{
	struct page *page;

	if (PageHWPoison(head) || PageHWPoison(head + 1) || !page_ref_freeze(head, 1))
		return false;
	__ClearPageHead(head);
	/* The order may be kept here. The head's flags now hold nothing but the zone. */
	head[1].flags = head->flags;
	for (page = head + 1; page < head + VH_FRAME_PAGES; page++) {
		page->mapping = NULL;
		set_page_private(page, 0);
		atomic_set(&page->_mapcount, -1);
#ifdef CONFIG_MEMCG
		page->memcg_data = 0;
#endif
		clear_compound_head(page);
	}
	page_ref_unfreeze(head, 1);
	split_page(head, VH_FRAME_ORDER);
	return true;
}

#define FREEZE_TRIES 3

/* Anyone may take a reference to a page that has one, to look at it for a moment. */
static bool freeze_page(struct page *page)
{
	int tries;

	for (tries = 0; tries < FREEZE_TRIES; tries++) {
		if (page_ref_freeze(page, 1))
			return true;
		usleep_range(100, 200);
	}
	return false;
}

static bool freeze_pages(struct page *first)
{
	unsigned long frozen = 0;

	while (frozen < VH_FRAME_PAGES && freeze_page(first + frozen))
		frozen++;
	if (frozen == VH_FRAME_PAGES)
		return true;
	while (frozen--)
		page_ref_unfreeze(first + frozen, 1);
	return false;
}

static gfp_t gfp_for_zone_of(struct page *page)
{
	gfp_t gfp = __GFP_MOVABLE | __GFP_THISNODE | __GFP_NOMEMALLOC | __GFP_NOWARN;

	if (page_zonenum(page) == ZONE_MOVABLE)
		return gfp | __GFP_HIGHMEM;
	return page_zonenum(page) == ZONE_NORMAL ? gfp : gfp | __GFP_DMA32;
}

/*
 * No export joins base pages, and what a compound page keeps in its tail differs from
 * one release to the next. So the allocator does it: a freed frame goes to the front of
 * this CPU's list, and is the next to be handed out.
 */
int vh_join_frame(unsigned long pfn, gfp_t zero)
{
	struct page *head = pfn_to_page(pfn), *got;
	gfp_t gfp = gfp_for_zone_of(head) | __GFP_COMP | zero;
	int nid = page_to_nid(head);

	if (!freeze_pages(head)) {
		free_contig_range(pfn, VH_FRAME_PAGES);
		return -EBUSY;
	}
	page_ref_unfreeze(head, 1);

	migrate_disable();
	__free_pages(head, VH_FRAME_ORDER);
	got = __is_defined(VH_FORCE_NO_JOIN) ? NULL :
	      alloc_pages_node_noprof(nid, gfp, VH_FRAME_ORDER);
	migrate_enable();

	if (got && got != head)
		__free_pages(got, VH_FRAME_ORDER);
	return got == head ? 0 : -EAGAIN;
}

/*
 * virtio-mem may isolate a frame's buddy while we isolate the frame. The two then merge,
 * and a request for a compound page warns and leaks both. One for base pages gives the
 * excess back. virtio-mem manages only memory that was added after boot.
 */
static bool buddy_may_be_unplugged(unsigned long pfn)
{
	return !early_section(__pfn_to_section(pfn));
}

int vh_alloc_frame_at(unsigned long pfn, gfp_t zero)
{
	const gfp_t gfp = FRAME_GFP | zero;
	unsigned int flags;
	int ret;

	if (buddy_may_be_unplugged(pfn))
		return vh_alloc_pages_at(pfn, VH_FRAME_PAGES) ?: vh_join_frame(pfn, zero);

	/* As in vh_alloc_pages_at() */
	flags = memalloc_noreclaim_save();
#ifdef VH_HAVE_CONTIG_FROZEN
	ret = alloc_contig_frozen_range_noprof(pfn, pfn + VH_FRAME_PAGES, NOT_CMA, gfp);
	if (!ret)
		page_ref_unfreeze(pfn_to_page(pfn), 1);
#else
	ret = alloc_contig_range_noprof(pfn, pfn + VH_FRAME_PAGES, NOT_CMA, gfp);
#endif
	memalloc_noreclaim_restore(flags);
	/* Before 6.12, Linux ignores these flags. No probe can tell. */
	return ret || PageHead(pfn_to_page(pfn)) ? ret : vh_join_frame(pfn, zero);
}

/* The kernel's function for this is not exported. */
bool vh_frame_is_set_aside(unsigned long pfn)
{
	unsigned long bit = ((pfn & (PAGES_PER_SECTION - 1)) >> pageblock_order) * NR_PAGEBLOCK_BITS;
	unsigned long *words;

	if (!pfn_to_online_page(pfn))
		return false;
	words = section_to_usemap(__pfn_to_section(pfn));
	return (READ_ONCE(words[bit / BITS_PER_LONG]) >> bit % BITS_PER_LONG & 7) >=
	       MIGRATE_HIGHATOMIC;
}

/* Linux 6.1 does not export folio_mapcount(). */
bool vh_folio_has_unmapped_page(struct folio *folio)
{
#ifdef CONFIG_NO_PAGE_MAPCOUNT
	return folio_mapcount(folio) < folio_nr_pages(folio);
#else
	long i;

	for (i = 0; i < folio_nr_pages(folio); i++) {
		if (atomic_read(&folio_page(folio, i)->_mapcount) < 0)
			return true;
	}
	return false;
#endif
}

void vh_flush_user_tlb(void)
{
	/* Both leave the kernel's own entries, which are global. */
	if (boot_cpu_has(X86_FEATURE_INVPCID))
		invpcid_flush_all_nonglobals();
	else
		native_write_cr3(__native_read_cr3());
}

#ifndef VH_HAVE_VIRTQUEUE_INFO
int vh_find_vqs(struct virtio_device *vdev, unsigned int nvqs, struct virtqueue *vqs[],
		struct virtqueue_info info[], struct irq_affinity *affinity)
{
	vq_callback_t *callbacks[VIRTIO_HUGEPAGE_VQ_MAX];
	const char *names[VIRTIO_HUGEPAGE_VQ_MAX];
	unsigned int i;

	if (nvqs > VIRTIO_HUGEPAGE_VQ_MAX)
		return -EINVAL;
	for (i = 0; i < nvqs; i++) {
		callbacks[i] = info[i].callback;
		names[i] = info[i].name;
	}
	return vdev->config->find_vqs(vdev, nvqs, vqs, callbacks, names, NULL, affinity);
}
#endif
