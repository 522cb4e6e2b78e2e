// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "base/instance.h"
#include "base/trace.h"
#include "booking/batch.h"
#include "booking/claim.h"
#include "pool/pool.h"

#define PARALLEL_CLAIMS		16
/* A run stays within such an aligned group, and so within one zone. */
#define RUN_FRAMES		8

/* Frames that follow each other */
struct run {
	struct work_struct work;
	struct vh_frame *first;
	unsigned int count;
};

/* The worker's. It waits for its helpers, so they may touch what is its own. */
static struct {
	struct workqueue_struct *helpers;
	struct run runs[PARALLEL_CLAIMS];
	unsigned int nr_runs;
	unsigned long *claiming;
} batch;

static int finish_booking(struct vh_frame *frame, int ret)
{
	trace_virtio_hugepage_book(frame->pfn, ret);
	if (ret)
		return ret;

	frame->state = VIRTIO_HUGEPAGE_GUEST_BOOKED;
	frame->was_huge = false;
	frame->booked_at = jiffies;
	vh_pool_add(frame);
	vh_count(VH_BOOKINGS);
	return 0;
}

int vh_book_frame(struct vh_frame *frame)
{
	return finish_booking(frame, vh_claim(frame));
}

static void book_joined(struct vh_frame *frame)
{
	if (finish_booking(frame, vh_join_frame(frame->pfn)))
		vh_frame_postpone(frame);
}

static void book_run(struct work_struct *work)
{
	struct run *run = container_of(work, struct run, work);
	struct vh_frame *frame = run->first, *end = frame + run->count;
	unsigned int paired;

	if (frame->pfn & VH_FRAME_PAGES)
		vh_book_frame(frame++);
	/* The kernel may zero such frames twice, which a single pair does not repay. */
	paired = round_down(end - frame, 2);
	if (paired > 2 && !vh_claim_run(frame, paired)) {
		while (paired--)
			book_joined(frame++);
	}
	while (frame < end)
		vh_book_frame(frame++);
}

void vh_batch_book(void)
{
	struct run *run, *end = batch.runs + batch.nr_runs;

	for (run = batch.runs; run < end; run++)
		queue_work(batch.helpers, &run->work);
	for (run = batch.runs; run < end; run++) {
		flush_work(&run->work);
		batch.claiming[vh_frame_nid(run->first)] -= run->count;
	}
	batch.nr_runs = 0;
}

static bool continues(const struct run *run, const struct vh_frame *frame)
{
	return (frame->pfn >> VH_FRAME_ORDER) % RUN_FRAMES && frame == run->first + run->count &&
	       page_zone(pfn_to_page(frame->pfn)) == page_zone(pfn_to_page(run->first->pfn));
}

/* The kernel cannot isolate both halves of its largest free block at the same time. */
static bool collides(const struct run *run, const struct vh_frame *frame)
{
	return run->first[run->count - 1].pfn >> MAX_PAGE_ORDER == frame->pfn >> MAX_PAGE_ORDER;
}

bool vh_batch_add(struct vh_frame *frame, unsigned long deadline)
{
	struct run *run = batch.nr_runs ? &batch.runs[batch.nr_runs - 1] : NULL;

	if (!run || !continues(run, frame)) {
		if (run && collides(run, frame))
			return true;
		if (batch.nr_runs == PARALLEL_CLAIMS)
			vh_batch_book();
		if (!vh_take_claim_quota(deadline))
			return false;
		run = &batch.runs[batch.nr_runs++];
		run->first = frame;
		run->count = 0;
	}
	run->count++;
	batch.claiming[vh_frame_nid(frame)]++;
	return true;
}

unsigned long vh_claiming(int nid)
{
	return batch.claiming[nid];
}

int vh_batch_init(void)
{
	unsigned int i;

	for (i = 0; i < PARALLEL_CLAIMS; i++)
		INIT_WORK(&batch.runs[i].work, book_run);
	batch.claiming = kcalloc(nr_node_ids, sizeof(*batch.claiming), GFP_KERNEL);
	if (!batch.claiming)
		return -ENOMEM;
	/* They race with whoever would break up a freed huge page. */
	batch.helpers = alloc_workqueue("virtio-hugepage-book", WQ_UNBOUND | WQ_HIGHPRI, 0);
	if (batch.helpers)
		return 0;
	kfree(batch.claiming);
	return -ENOMEM;
}

void vh_batch_exit(void)
{
	destroy_workqueue(batch.helpers);
	kfree(batch.claiming);
}
