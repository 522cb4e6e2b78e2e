// SPDX-License-Identifier: GPL-2.0-only
#include "allocator/hooks.h"
#include "frames/instance.h"
#include "frames/pool.h"
#include "frames/scan.h"
#include "frames/trace.h"
#include "frames/worker.h"
#include "jobs/claim.h"
#include "jobs/realign.h"

/*
 * The kernel migrates the huge page, and the redirect hands it a booked frame
 * to migrate to. Without the redirect, a frame that was freed a moment ago is
 * the likeliest to be handed out; if it is not, a later round tries again.
 */
static void realign_frame(struct vh_frame *frame, struct list_head *emptied)
{
	struct page *page = vh_can_redirect() ? NULL : vh_pool_take(vh_frame_nid(frame));
	int ret;

	if (page)
		__free_pages(page, VH_FRAME_ORDER);
	ret = vh_claim(frame);
	trace_virtio_hugepage_realign(frame->pfn, ret);
	if (ret)
		return;
	list_add(&pfn_to_page(frame->pfn)->lru, emptied);
	frame->misaligned = false;
	vh_count(VH_REALIGNMENTS);
}

bool vh_realign(void)
{
	unsigned long deadline = jiffies + VH_TURN;
	struct vh_frame *frame;
	struct page *page, *next;
	LIST_HEAD(emptied);
	bool moved;

	vh_for_each_frame(frame) {
		if (!vh_should_realign(frame) || !vh_pool_has_backed(vh_frame_nid(frame)))
			continue;
		if (time_after(jiffies, deadline))
			break;
		realign_frame(frame, &emptied);
	}

	/* Free the old frames last. Otherwise the next huge page could migrate into one. */
	moved = !list_empty(&emptied);
	list_for_each_entry_safe(page, next, &emptied, lru)
		__free_pages(page, VH_FRAME_ORDER);
	return moved;
}
