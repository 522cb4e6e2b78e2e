// SPDX-License-Identifier: GPL-2.0-only
/* The parts of compat.h that are too long for a header. */
#include <linux/delay.h>
#include <linux/highmem.h>

#include "compat/compat.h"
#include "virtio_hugepage.h"

#define CONTIG_GFP (GFP_KERNEL | __GFP_NOWARN)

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
#endif

int vh_alloc_page_at(unsigned long pfn)
{
	return alloc_contig_range_noprof(pfn, pfn + 1, NOT_CMA, CONTIG_GFP);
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

#if defined(VH_HAVE_CONTIG_FROZEN)

int vh_alloc_frame_at(unsigned long pfn)
{
	int ret = alloc_contig_frozen_range_noprof(pfn, pfn + VH_FRAME_PAGES, NOT_CMA,
						   CONTIG_GFP | __GFP_COMP | __GFP_ZERO);

	if (!ret)
		page_ref_unfreeze(pfn_to_page(pfn), 1);
	return ret;
}

#elif defined(VH_HAVE_COMPOUND_DTOR)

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

/* This kernel gives us base pages, and exports nothing that joins them. */
int vh_alloc_frame_at(unsigned long pfn)
{
	int ret = alloc_contig_range(pfn, pfn + VH_FRAME_PAGES, NOT_CMA, CONTIG_GFP);
	struct page *head = pfn_to_page(pfn), *page;

	if (ret)
		return ret;
	if (!freeze_pages(head)) {
		free_contig_range(pfn, VH_FRAME_PAGES);
		return -EBUSY;
	}

	/* It ignores __GFP_ZERO here, but does honour init_on_alloc. */
	if (!want_init_on_alloc(CONTIG_GFP)) {
		for (page = head; page < head + VH_FRAME_PAGES; page++)
			clear_highpage(page);
	}

	/* A stale link here could read as the mark of a page from the reserves. */
	INIT_LIST_HEAD(&head->lru);
	__SetPageHead(head);
	for (page = head + 1; page < head + VH_FRAME_PAGES; page++) {
		set_page_private(page, 0);
		page->mapping = TAIL_MAPPING;
		set_compound_head(page, head);
	}
	set_compound_order(head, VH_FRAME_ORDER);
	set_compound_page_dtor(head, COMPOUND_PAGE_DTOR);
	atomic_set(compound_pincount_ptr(head), 0);
	atomic_set(compound_mapcount_ptr(head), -1);
	page_ref_unfreeze(head, 1);
	return 0;
}

#else

int vh_alloc_frame_at(unsigned long pfn)
{
	int ret = alloc_contig_range_noprof(pfn, pfn + VH_FRAME_PAGES, NOT_CMA,
					    CONTIG_GFP | __GFP_COMP | __GFP_ZERO);

	/* No probe can tell whether the kernel knows these flags. */
	if (ret || PageHead(pfn_to_page(pfn)))
		return ret;
	free_contig_range(pfn, VH_FRAME_PAGES);
	pr_warn_once(KBUILD_MODNAME ": this kernel cannot book frames\n");
	return -EOPNOTSUPP;
}

#endif

#ifndef VH_EXPORTS___flush_tlb_all
/*
 * Call with interrupts off. A CPU that has PCID without INVPCID keeps the entries
 * of processes that are not running, which only makes them look colder.
 */
void vh_flush_user_tlb(void)
{
	if (boot_cpu_has(X86_FEATURE_INVPCID))
		invpcid_flush_all_nonglobals();
	else
		native_write_cr3(__native_read_cr3());
}
#endif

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
