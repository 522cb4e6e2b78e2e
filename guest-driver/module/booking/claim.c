// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

#include "base/instance.h"
#include "base/isolation.h"
#include "base/worker.h"
#include "booking/claim.h"
#include "scan/state.h"

/* Each alloc_contig_range() drains every CPU's lists, and waits for RCU. */
#define CLAIMS_PER_SECOND	512
#define SELF_TEST_TRIES		8
static unsigned long quota;
static unsigned long quota_due;
static bool can_claim;

/* Frees a frame and takes it back. Others may be quicker, so it tries several. */
static int test_claims(void)
{
	int ret = 0, tries;

	for (tries = 0; tries < SELF_TEST_TRIES; tries++) {
		struct page *page = vh_alloc_split_frame();

		/* A fragmented guest has nothing to test with. */
		if (!page)
			return 0;
		ret = vh_join_frame(page_to_pfn(page));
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
	quota_due = jiffies;
	return 0;
}

bool vh_can_claim(void)
{
	return can_claim;
}

bool vh_claim_quota_spent(void)
{
	return !quota;
}

bool vh_take_claim_quota(unsigned long deadline)
{
	if (time_after_eq(jiffies, quota_due)) {
		quota = CLAIMS_PER_SECOND;
		quota_due = jiffies + HZ;
	}
	if (!quota || time_after(jiffies, deadline))
		return false;
	quota--;
	return true;
}

/*
 * Free page reporting borrows free blocks of two frames. If it returns one whose
 * first frame we have isolated, the kernel takes both for us, warns and leaks them.
 * No such block can form while we hold a page of the second frame.
 */
static int alloc_guarded(const struct vh_frame *frame)
{
	unsigned long guard = frame->pfn + VH_FRAME_PAGES;
	int ret;

	if (frame->pfn & VH_FRAME_PAGES || !vh_reports_free_pages() ||
	    !vh_frame_pair_is_free(frame))
		return vh_alloc_frame_at(frame->pfn);

	ret = vh_frame_is_set_aside(guard) ? -EBUSY : vh_alloc_pages_at(guard, 1);
	if (ret)
		return ret;
	ret = vh_alloc_frame_at(frame->pfn);
	free_contig_range(guard, 1);
	return ret;
}

int vh_claim_frame(const struct vh_frame *frame)
{
	return vh_frame_is_set_aside(frame->pfn) ? -EBUSY : alloc_guarded(frame);
}

int vh_claim(struct vh_frame *frame)
{
	int ret;

	vh_worker_begin_wait();
	ret = vh_claim_frame(frame);
	vh_worker_end_wait();
	if (ret)
		vh_frame_postpone(frame);
	return ret;
}

int vh_claim_run(const struct vh_frame *first, unsigned int count)
{
	unsigned int i;

	for (i = 0; i < count; i++) {
		if (vh_frame_is_set_aside(first[i].pfn))
			return -EBUSY;
	}
	return vh_alloc_pages_at(first->pfn, count * VH_FRAME_PAGES);
}
