// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>

#include "frames/frames.h"
#include "frames/worker.h"

/* Chunks for memory that is plugged but not online yet. The limit bounds a lying device. */
#define SPARE_CHUNKS 1024
#define MAX_FAILURES 8
/* Reading the clock for every frame would cost more than most frames do. */
#define PACE_FRAMES 32

/* Arrays of VH_CHUNK_FRAMES frames, where there is memory. They are freed with the device. */
static DEFINE_XARRAY(chunks);
static unsigned long nr_chunks;

struct vh_frame *vh_frame_find(unsigned long number)
{
	struct vh_frame *chunk = xa_load(&chunks, number / VH_CHUNK_FRAMES);

	return chunk ? &chunk[number % VH_CHUNK_FRAMES] : NULL;
}

struct vh_frame *vh_frame_get(unsigned long number)
{
	unsigned long ram_chunks = totalram_pages() / VH_FRAME_PAGES / VH_CHUNK_FRAMES;
	unsigned long first = round_down(number, VH_CHUNK_FRAMES), i;
	struct vh_frame *chunk = vh_frame_find(first);

	if (chunk)
		return &chunk[number - first];
	if (nr_chunks >= 2 * ram_chunks + SPARE_CHUNKS)
		return NULL;

	chunk = kvcalloc(VH_CHUNK_FRAMES, sizeof(*chunk), GFP_KERNEL | __GFP_NOWARN);
	if (!chunk)
		return NULL;
	for (i = 0; i < VH_CHUNK_FRAMES; i++) {
		INIT_LIST_HEAD(&chunk[i].link);
		chunk[i].pfn = (first + i) << VH_FRAME_ORDER;
		chunk[i].wait_until = jiffies;
		chunk[i].changed_at = jiffies;
		chunk[i].used = VH_FRAME_PAGES;
	}
	if (xa_insert(&chunks, first / VH_CHUNK_FRAMES, chunk, GFP_KERNEL)) {
		kvfree(chunk);
		return NULL;
	}
	nr_chunks++;
	return &chunk[number - first];
}

struct vh_frame *vh_frame_next(struct vh_frame *frame)
{
	unsigned long number = frame ? (frame->pfn >> VH_FRAME_ORDER) + 1 : 0;
	unsigned long index = number / VH_CHUNK_FRAMES;

	if (!(number % PACE_FRAMES))
		vh_pace();
	if (number % VH_CHUNK_FRAMES)
		return frame + 1;
	return xa_find(&chunks, &index, ULONG_MAX, XA_PRESENT);
}

struct vh_frame *vh_frame_from(unsigned long pfn)
{
	unsigned long number = pfn >> VH_FRAME_ORDER, index = number / VH_CHUNK_FRAMES;

	return vh_frame_find(number) ?: xa_find(&chunks, &index, ULONG_MAX, XA_PRESENT);
}

void vh_frame_postpone(struct vh_frame *frame)
{
	frame->wait_until = jiffies + (HZ << frame->failures);
	if (frame->failures < MAX_FAILURES)
		frame->failures++;
}

void vh_frame_set_content(struct vh_frame *frame, enum vh_content content)
{
	if (vh_state_of(content) != vh_state_of(frame->content)) {
		frame->changed_at = jiffies;
		frame->wait_until = jiffies;
		frame->failures = 0;
		frame->score = 0;
		frame->rated_at = 0;
		frame->used = VH_FRAME_PAGES;
	}
	frame->content = content;
}

void vh_frames_exit(void)
{
	struct vh_frame *chunk;
	unsigned long index;

	xa_for_each(&chunks, index, chunk)
		kvfree(chunk);
	xa_destroy(&chunks);
	nr_chunks = 0;
}
