// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

#include "frames/instance.h"
#include "frames/pool.h"
#include "frames/state.h"
#include "frames/trace.h"
#include "frames/worker.h"
#include "jobs/claim.h"
#include "kernel/isolation.h"

#define SELF_TEST_TRIES 8

static bool can_claim;

/* Frees a frame and takes it back. Another task may get the frame first, so try several. */
static int test_claims(void)
{
	int ret = 0, tries;

	for (tries = 0; tries < SELF_TEST_TRIES; tries++) {
		struct page *page = vh_alloc_split_frame();

		/* A fragmented guest has nothing to test with. */
		if (!page)
			return 0;
		ret = vh_join_frame(page_to_pfn(page), 0);
		if (!ret) {
			__free_pages(page, VH_FRAME_ORDER);
			break;
		}
	}
	return ret;
}

int vh_claim_init(void)
{
	const char *why_not = NULL;

	if (vh_claims_would_disturb())
		why_not = "that would interrupt an isolated CPU which is not nohz_full";
	else if (test_claims())
		why_not = "this kernel's allocator does not hand a freed frame out again";
	if (why_not)
		dev_notice(vh_device(), "cannot book frames: %s\n", why_not);
	can_claim = !why_not;
	return 0;
}

bool vh_can_claim(void)
{
	return can_claim;
}

/*
 * Free page reporting borrows free blocks of two frames. If it returns one whose
 * first frame we have isolated, the kernel takes both for us, warns and leaks them.
 * No such block can form while we hold a page of the second frame.
 */
static int alloc_guarded(const struct vh_frame *frame, gfp_t zero)
{
	unsigned long guard = frame->pfn + VH_FRAME_PAGES;
	int ret;

	if (frame->pfn & VH_FRAME_PAGES || !vh_reports_free_pages() ||
	    !vh_frame_pair_is_free(frame))
		return vh_alloc_frame_at(frame->pfn, zero);

	ret = vh_frame_is_set_aside(guard) ? -EBUSY : vh_alloc_pages_at(guard, 1);
	if (ret)
		return ret;
	ret = vh_alloc_frame_at(frame->pfn, zero);
	free_contig_range(guard, 1);
	return ret;
}

static int claim(struct vh_frame *frame, bool book)
{
	gfp_t zero = book && vh_pool_is_zeroed() ? __GFP_ZERO : 0;
	int ret;

	vh_pace_before_long_call();
	vh_unlock();
	ret = vh_frame_is_set_aside(frame->pfn) ? -EBUSY : alloc_guarded(frame, zero);
	/* Only the pool can give the frame back, so it must not wait outside for the lock. */
	if (!ret && book)
		vh_pool_add(frame);
	vh_lock();
	if (ret) {
		vh_frame_postpone(frame);
		vh_round_at(frame->wait_until);
	}
	vh_pace();
	return ret;
}

int vh_claim(struct vh_frame *frame)
{
	return claim(frame, false);
}

int vh_book_frame(struct vh_frame *frame)
{
	int ret = claim(frame, true);

	trace_virtio_hugepage_book(frame->pfn, ret);
	if (ret)
		return ret;
	vh_count(VH_BOOKINGS);
	/* An allocation may have taken it already. */
	if (vh_frame_booked(frame))
		vh_frame_set_content(frame, VH_BOOKED);
	return 0;
}
