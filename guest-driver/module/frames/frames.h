/* SPDX-License-Identifier: GPL-2.0-only */
/* The table of frames. It is sparse, for guests whose memory has wide holes. */
#ifndef VIRTIO_HUGEPAGE_FRAMES_H
#define VIRTIO_HUGEPAGE_FRAMES_H

#include "frames/history.h"
#include "kernel/compat.h"
#include "virtio_hugepage.h"

#define VH_CHUNK_FRAMES		512
/* How many of a frame's pages are watched for reads and writes */
#define VH_CACHE_PROBES		16

/* In so many samples, the probes have been at every page of a frame. */
#define VH_PROBE_STRIDE		(VH_FRAME_PAGES / VH_CACHE_PROBES)

/* What the guest has in a frame. The order matters to the predicates below. */
enum vh_content {
	/* Offline, unplugged, wholly in a balloon, or not RAM */
	VH_ABSENT,
	/* The kernel keeps a part, as in its own image. The rest holds data like any frame. */
	VH_PARTLY_RESERVED,
	VH_BASE_PAGES,
	VH_FREE,
	/* Free, and a huge page before that, so it is likely to be wanted as one again */
	VH_FREED_HUGE,
	/* Free, and the guest has told the host that it needs no memory there */
	VH_REPORTED_FREE,
	VH_BOOKED,
	VH_HUGE,
	/* A huge page that is pinned or locked, or that migration would drop */
	VH_UNMOVABLE_HUGE,
	VH_HUGETLB,
} __packed;

/* vh_lock() guards every field, unless its comment says otherwise. */
struct vh_frame {
	unsigned long pfn;
	/* When its state last changed, or it last gained pages */
	unsigned long changed_at;
	/* It is not booked or moved before then; see vh_frame_postpone(). */
	unsigned long wait_until;
	u8 failures;

	/* maps.c: its VIRTIO_HUGEPAGE_HOST_* state, and what the host has been told */
	u8 host;
	u8 told_state;
	u8 told_heat;

	/* scan.c */
	enum vh_content content;
	/* The last scan found a transparent huge page on host base pages. */
	bool misaligned;
	/* A balloon has held it, and the host is not known to have memory for all of it again. */
	bool was_ballooned;

	/* The pool's list that it is booked in, or its reservation. Each has its own lock. */
	struct list_head link;
	struct vh_reservation __rcu *reservation;

	/* Compaction and recycling: its rating, and its pages as last counted */
	unsigned long rated_at;
	u32 score;
	u16 used;
	u16 clean;
	/* It has base pages of a range that the agent is promoting. Set without the lock. */
	bool vacating;

	/* heat/: one bit for each of the last eight sample periods, set if it was used */
	u8 history;
	/* Its pages that were used in the sample under way, and by whom: a hash of the process */
	u16 touched;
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
	/* Its hot pages have been moved out, so a few stray accesses do not make it hot. */
	bool sorted;
	/* A pass of gathering has been here, so new hot pages mean that the hot set moves. */
	bool gathered;
	/* The use of each of its pages, while that is observed (heat/pages.h) */
	struct vh_page_use *pages;
};

/* Any context may call this. */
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

/* The frame after @frame, or the first. Call under vh_lock(). It may sleep. */
struct vh_frame *vh_frame_next(struct vh_frame *frame);

#define vh_for_each_frame(frame) \
	for (frame = vh_frame_next(NULL); frame; frame = vh_frame_next(frame))

/* The frame at @pfn, or the next one that the table has */
struct vh_frame *vh_frame_from(unsigned long pfn);

#define vh_for_each_frame_from(frame, pfn) \
	for (frame = vh_frame_from(pfn); frame; frame = vh_frame_next(frame))

/* Leaves the frame alone, for twice as long each time, until its state changes. */
void vh_frame_postpone(struct vh_frame *frame);

/* Records what the frame holds now. A new state starts its back-off and its rating afresh. */
void vh_frame_set_content(struct vh_frame *frame, enum vh_content content);

void vh_frames_exit(void);

static inline int vh_frame_nid(const struct vh_frame *frame)
{
	return pfn_to_nid(frame->pfn);
}

/* Whether all of the frame is the page allocator's to hand out */
static inline bool vh_frame_usable(const struct vh_frame *frame)
{
	return frame->content >= VH_BASE_PAGES;
}

/* Free frames that still have whatever memory the host gave them */
static inline bool vh_frame_bookable(const struct vh_frame *frame)
{
	return (frame->content == VH_FREE || frame->content == VH_FREED_HUGE) &&
	       !frame->was_ballooned;
}

/* The VIRTIO_HUGEPAGE_GUEST_* state that the host is told for @content */
static inline u8 vh_state_of(enum vh_content content)
{
	if (content >= VH_HUGE)
		return VIRTIO_HUGEPAGE_GUEST_HUGE;
	if (content == VH_BOOKED)
		return VIRTIO_HUGEPAGE_GUEST_BOOKED;
	return content >= VH_FREE ? VIRTIO_HUGEPAGE_GUEST_FREE : VIRTIO_HUGEPAGE_GUEST_BASE;
}

/* On the scale of virtio_hugepage_heat.h */
static inline u8 vh_frame_temperature(const struct vh_frame *frame)
{
	return vhp_heat_of_history(frame->history);
}

static inline bool vh_frame_reserved(const struct vh_frame *frame)
{
	return rcu_access_pointer(frame->reservation);
}

static inline void vh_frame_note_unseen_use(struct vh_frame *frame)
{
	frame->unseen_samples_left = VH_PROBE_STRIDE + 1;
}

static inline void vh_frame_touch(struct vh_frame *frame, unsigned int pages)
{
	frame->touched = min_t(unsigned int, frame->touched + pages, VH_FRAME_PAGES);
}

/* A hint. A page that is frozen, as for a collapse in place, has a mapping but no count. */
static inline bool vh_page_has_user(struct page *page)
{
	return PageCompound(page) || page_ref_count(page) || READ_ONCE(page->mapping);
}

#endif
