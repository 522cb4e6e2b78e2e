// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "base/instance.h"
#include "base/trace.h"
#include "base/worker.h"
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
	/* The helper's answer for each */
	bool booked[RUN_FRAMES];
};

/* The worker's, but for the run that a helper is given */
static struct {
	struct workqueue_struct *helpers;
	struct run runs[PARALLEL_CLAIMS];
	unsigned int nr_runs;
	unsigned long *claiming;
} batch;

/* Into the pool at once, since other claims may take long and only the pool can yield. */
static bool add_to_pool(struct vh_frame *frame, int ret)
{
	trace_virtio_hugepage_book(frame->pfn, ret);
	if (ret)
		return false;
	vh_pool_add(frame);
	vh_count(VH_BOOKINGS);
	return true;
}

static void note_booking(struct vh_frame *frame)
{
	frame->state = VIRTIO_HUGEPAGE_GUEST_BOOKED;
	frame->was_huge = false;
	frame->booked_at = jiffies;
}

int vh_book_frame(struct vh_frame *frame)
{
	int ret = vh_claim(frame);

	if (add_to_pool(frame, ret))
		note_booking(frame);
	return ret;
}

static void book_run(struct work_struct *work)
{
	struct run *run = container_of(work, struct run, work);
	unsigned int odd = !!(run->first->pfn & VH_FRAME_PAGES), i;
	unsigned int paired = round_down(run->count - odd, 2);

	/* The kernel may zero such frames twice, which a single pair does not repay. */
	if (paired <= 2 || vh_claim_run(run->first + odd, paired))
		paired = 0;
	for (i = odd; i < odd + paired; i++)
		run->booked[i] = add_to_pool(run->first + i, vh_join_frame(run->first[i].pfn));
	for (i = 0; i < run->count; i++) {
		if (i < odd || i >= odd + paired)
			run->booked[i] = add_to_pool(run->first + i, vh_claim_frame(run->first + i));
	}
}

static void finish_run(struct run *run)
{
	unsigned int i;

	for (i = 0; i < run->count; i++) {
		if (run->booked[i])
			note_booking(run->first + i);
		else
			vh_frame_postpone(run->first + i);
	}
	batch.claiming[vh_frame_nid(run->first)] -= run->count;
}

void vh_batch_book(void)
{
	struct run *run, *end = batch.runs + batch.nr_runs;

	if (!batch.nr_runs)
		return;
	for (run = batch.runs; run < end; run++)
		queue_work(batch.helpers, &run->work);
	vh_worker_begin_wait();
	for (run = batch.runs; run < end; run++)
		flush_work(&run->work);
	vh_worker_end_wait();
	for (run = batch.runs; run < end; run++)
		finish_run(run);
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
