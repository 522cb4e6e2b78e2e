/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Walks the page tables of all processes that have run since the last walk. It sets
 * each used frame's "touched", and makes the agent's survey on the way.
 *
 * A walk of a large guest takes several rounds, and holds no process in between.
 */
#ifndef VIRTIO_HUGEPAGE_WALK_H
#define VIRTIO_HUGEPAGE_WALK_H

#include <linux/bitmap.h>

#include "heat/accessed.h"
#include "heat/survey.h"

#define VH_USER_TAGS 256

/* How far the walk of one process has come */
struct vh_process_walk {
	pid_t pid;
	u64 space;
	/* How much it had run when its walk began */
	unsigned long stamp;
	unsigned long addr;
	/* The end of the last private range that was surveyed. Small mappings share one. */
	unsigned long surveyed_to;
	/* It has not run, and has no private range that the agent would miss. */
	bool idle;
	bool has_ranges;
	struct vh_table_sample sample;
};

struct vh_walk {
	bool under_way;
	/* See struct vh_table_sample. */
	bool recheck;
	/* NULL unless the agent has asked for one */
	struct vh_survey *survey;
	/* All processes up to this one are done. */
	pid_t last_pid;
	struct vh_process_walk process;
	/* The tags of the processes that could not be walked to their end */
	DECLARE_BITMAP(missed, VH_USER_TAGS);
};

/* Takes over @survey, and publishes it at the end. */
void vh_begin_walk(struct vh_walk *walk, bool recheck, struct vh_survey *survey);
/* Goes on for one turn at most. It clears @walk->under_way when it has seen all processes. */
void vh_walk_processes(struct vh_walk *walk);
/* Also forgets which processes were idle. */
void vh_abandon_walk(struct vh_walk *walk);

#endif
