/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which frame a range of a mapping is to fill. Ranges and frames are both counted
 * in 2 MiB. It calls nothing in the kernel, so unit tests can run it.
 */
#ifndef VIRTIO_HUGEPAGE_FIT_H
#define VIRTIO_HUGEPAGE_FIT_H

#include <linux/stddef.h>
#include <linux/types.h>

#define VH_MAX_RUNS		1024U
/* The oldest is forgotten, which costs its mapping contiguity and nothing else. */
#define VH_MAX_OFFSETS		128U

/* Booked frames that follow each other */
struct vh_run {
	__u64 frame;
	__u32 count;
	__s16 nid;
	__u8 host_huge;
};

/* A VMA, or a part of one: the range @start has @frame, the next has the next, and so on. */
struct vh_offset {
	__u64 space;
	__u64 start;
	__u64 end;
	__u64 frame;
};

/* A range that needs a frame, in a VMA that has the ranges from @start up to @end */
struct vh_wish {
	__u64 space;
	__u64 range;
	__u64 start;
	__u64 end;
	int nid;
};

struct vh_fit {
	/* By address */
	struct vh_run runs[VH_MAX_RUNS];
	unsigned int nr_runs;
	/* The frame at which the last search ended */
	__u64 cursor;
	struct vh_offset offsets[VH_MAX_OFFSETS];
	unsigned int oldest;
};

/* Adds a frame to a list of runs, in order of address. Returns the list's new length. */
static inline unsigned int vh_runs_add(struct vh_run *runs, unsigned int length, __u64 frame,
				       int nid, __u8 host_huge)
{
	struct vh_run *last = &runs[length ? length - 1 : 0];

	if (length && last->frame + last->count == frame && last->nid == nid &&
	    last->host_huge == host_huge)
		last->count++;
	else if (length < VH_MAX_RUNS)
		runs[length++] = (struct vh_run){ frame, 1, nid, host_huge };
	return length;
}

/* The next run that is long enough, or else the longest; host-huge ones before all others */
static inline struct vh_run *vh_next_fit(struct vh_fit *fit, int nid, __u64 frames)
{
	struct vh_run *best = NULL;
	unsigned int first = 0, i;

	while (first < fit->nr_runs && fit->runs[first].frame < fit->cursor)
		first++;
	for (i = 0; i < fit->nr_runs; i++) {
		struct vh_run *run = &fit->runs[(first + i) % fit->nr_runs];

		if (run->nid != nid || !run->count)
			continue;
		if (!best || run->host_huge > best->host_huge ||
		    (run->host_huge == best->host_huge && best->count < frames &&
		     run->count > best->count))
			best = run;
		if (best->host_huge && best->count >= frames)
			break;
	}
	return best;
}

static inline struct vh_offset *vh_offset_of(struct vh_fit *fit, const struct vh_wish *wish)
{
	struct vh_offset *offset;

	for (offset = fit->offsets; offset < fit->offsets + VH_MAX_OFFSETS; offset++) {
		if (offset->space == wish->space && offset->start <= wish->range &&
		    wish->range < offset->end)
			return offset;
	}
	return NULL;
}

/* Gives an offset to as much as it can of the part of the VMA that has none yet. */
static inline struct vh_offset *vh_new_offset(struct vh_fit *fit, const struct vh_wish *wish)
{
	__u64 start = wish->start, end = wish->end, count;
	struct vh_offset *offset;
	struct vh_run *run;

	for (offset = fit->offsets; offset < fit->offsets + VH_MAX_OFFSETS; offset++) {
		if (offset->space != wish->space || offset->start == offset->end)
			continue;
		if (offset->end <= wish->range && offset->end > start)
			start = offset->end;
		if (offset->start > wish->range && offset->start < end)
			end = offset->start;
	}
	run = vh_next_fit(fit, wish->nid, end - start);
	if (!run)
		return NULL;

	count = run->count < end - start ? run->count : end - start;
	start = wish->range < end - count ? wish->range : end - count;
	offset = &fit->offsets[fit->oldest++ % VH_MAX_OFFSETS];
	*offset = (struct vh_offset){ wish->space, start, start + count, run->frame };
	run->frame += count;
	run->count -= count;
	fit->cursor = run->frame;
	return offset;
}

/* Returns 0 if there is no run left. Nothing says that the frame is still to be had. */
static inline __u64 vh_fit_target(struct vh_fit *fit, const struct vh_wish *wish)
{
	struct vh_offset *offset = vh_offset_of(fit, wish) ?: vh_new_offset(fit, wish);

	return offset ? offset->frame + (wish->range - offset->start) : 0;
}

/* The target was taken. From this range on, the VMA gets a new offset. */
static inline void vh_fit_refuse(struct vh_fit *fit, const struct vh_wish *wish)
{
	struct vh_offset *offset = vh_offset_of(fit, wish);

	if (offset)
		offset->end = wish->range;
}

#endif
