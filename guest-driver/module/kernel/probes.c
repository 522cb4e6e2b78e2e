// SPDX-License-Identifier: GPL-2.0-only
/*
 * Not a part of the module. Kbuild compiles this once for each PROBE_<name>,
 * and defines VH_HAVE_<name> if that works. Version numbers would not do,
 * because stable and vendor kernels take changes from later ones.
 */
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/timer.h>

#ifdef PROBE_SHRINKER_ALLOC
#include <linux/shrinker.h>
#elif defined(PROBE_RECLAIM_ACCOUNTING)
#include <linux/swap.h>
#elif defined(PROBE_VIRTQUEUE_INFO)
#include <linux/virtio_config.h>
#elif defined(PROBE_PAGE_SOURCE)
#include <linux/page_source.h>
#endif

static void __maybe_unused probe(void)
{
#ifdef PROBE_WORKING_PROBES
	/* If this one fails, the others have failed for the wrong reason. */
#endif
#ifdef PROBE_CONTIG_FROZEN
	(void)alloc_contig_frozen_range_noprof;
#endif
#ifdef PROBE_CONTIG_FLAGS
	(void)sizeof(acr_flags_t);
#endif
#ifdef PROBE_SHRINKER_ALLOC
	(void)shrinker_alloc;
#endif
#ifdef PROBE_TIMER_DELETE
	(void)timer_delete_sync;
#endif
#ifdef PROBE_RECLAIM_ACCOUNTING
	mm_account_reclaimed_pages(0);
#endif
#ifdef PROBE_PAGE_SOURCE
	(void)CONFIG_PAGE_SOURCE;
	(void)offsetof(struct page_source, take);
#endif
#ifdef PROBE_VIRTQUEUE_INFO
	(void)sizeof(struct virtqueue_info);
#endif
}
