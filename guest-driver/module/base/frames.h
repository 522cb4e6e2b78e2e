/* SPDX-License-Identifier: GPL-2.0-only */
/* The table of frames. It is sparse, for guests whose memory has wide holes. */
#ifndef VIRTIO_HUGEPAGE_FRAMES_H
#define VIRTIO_HUGEPAGE_FRAMES_H

#include "compat/compat.h"
#include "virtio_hugepage.h"

#define VH_CHUNK_FRAMES		512
/* The newest sample in a frame's history, and the two newest */
#define VH_JUST_USED		0x80
#define VH_LATELY_USED		0xc0
/* How many of a frame's pages are watched for reads and writes */
#define VH_CACHE_PROBES		16

/* In so many samples, the probes have been at every page of a frame. */
#define VH_PROBE_STRIDE		(VH_FRAME_PAGES / VH_CACHE_PROBES)

/* Each group names the part that owns it. Unless it says more, only the worker writes. */
struct vh_frame {
	unsigned long pfn;
	/* No booking or moving of this frame before then; see vh_frame_postpone() */
	unsigned long wait_until;
	u8 failures;

	/* transport/: its state on the host, and what the host has been told */
	u8 host;
	u8 told_state;
	u8 told_heat;

	/* scan/ */
	u8 state;
	/* It is online and plugged, and the kernel does not keep a part for itself. */
	bool usable : 1;
	/* The kernel keeps a part, as in its own image. The rest holds data like any frame. */
	bool partly_reserved : 1;
	bool hugetlb : 1;
	/* A huge page that nobody has pinned or locked */
	bool movable : 1;
	/* It held a huge page until it was freed, so it is likely to be wanted again. */
	bool was_huge : 1;
	/* A huge page on host base pages */
	bool misaligned : 1;
	/* The guest has told the host that it needs no memory there. */
	bool reported_free : 1;
	/* A balloon has held it, and the host is not known to have memory for all of it again. */
	bool was_ballooned : 1;

	/* booking/ */
	unsigned long booked_at;

	/* pool/, under its locks: the list that it is booked in, or its reservation */
	struct list_head link;
	struct vh_reservation __rcu *reservation;

	/* compact/: when it last gained pages, and what it held when last rated */
	unsigned long filled_at;
	unsigned long rated_at;
	u32 score;
	u16 used;
	u16 clean;
	/* Its free pages when recycling last counted them */
	u16 holes;
	/* It has base pages of a range that the agent is promoting. Its requests set this. */
	bool vacating;

	/* heat/: one bit for each of the last samples, set if it was used */
	u8 history;
	/* It was used in the sample that is under way, and by whom: a hash of the process */
	bool touched;
	u8 user;
	/* That user runs on an isolated CPU. */
	bool user_is_isolated;
	u8 probes[VH_CACHE_PROBES];
	u8 probe_offset;
	u8 hot_samples_left;
	bool found_again;
	/* Much of it is the kernel's own, whose use cannot be measured. */
	bool opaque;
	/* A device or a nested VM may use it, which sets no accessed bit that we can read. */
	u8 unseen_samples_left;
};

/* Any context may. */
struct vh_frame *vh_frame_find(unsigned long number);

/* The frame that holds @pfn, or NULL. Neighbouring pages mostly lie in the @last one. */
static inline struct vh_frame *vh_frame_near(struct vh_frame *last, unsigned long pfn)
{
	if (last && last->pfn == round_down(pfn, VH_FRAME_PAGES))
		return last;
	return vh_frame_find(pfn >> VH_FRAME_ORDER);
}

/* Finds the frame or adds it. Returns NULL if there is no room. */
struct vh_frame *vh_frame_get(unsigned long number);

/* The frame after @frame, or the first. It may sleep. */
struct vh_frame *vh_frame_next(struct vh_frame *frame);

#define vh_for_each_frame(frame) \
	for (frame = vh_frame_next(NULL); frame; frame = vh_frame_next(frame))

/* Leaves the frame alone, for twice as long each time, until its state changes. */
void vh_frame_postpone(struct vh_frame *frame);

void vh_frames_exit(void);

static inline int vh_frame_nid(const struct vh_frame *frame)
{
	return pfn_to_nid(frame->pfn);
}

static inline bool vh_frame_may_hold_data(const struct vh_frame *frame)
{
	return frame->usable || frame->partly_reserved;
}

static inline void vh_frame_note_unseen_use(struct vh_frame *frame)
{
	frame->unseen_samples_left = VH_PROBE_STRIDE + 1;
}

/* A hint. A page that is frozen, as for a collapse in place, has a mapping but no count. */
static inline bool vh_page_has_user(struct page *page)
{
	return PageCompound(page) || page_ref_count(page) || READ_ONCE(page->mapping);
}

#endif
