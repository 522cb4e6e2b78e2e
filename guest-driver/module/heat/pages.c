// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>

#include "heat/cache.h"
#include "heat/pages.h"

bool vh_observe_pages(struct vh_frame *frame)
{
	struct vh_page_use *use = kvzalloc(sizeof(*use), GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN);

	if (use) {
		vh_end_probes(frame);
		frame->pages = use;
	}
	return use;
}

void vh_stop_observing_pages(struct vh_frame *frame)
{
	if (!frame->pages)
		return;
	vh_end_probes(frame);
	kvfree(frame->pages);
	frame->pages = NULL;
}

void vh_end_page_sample(struct vh_frame *frame)
{
	unsigned int i;

	for (i = 0; i < VH_FRAME_PAGES; i++)
		frame->pages->history[i] <<= 1;
	frame->pages->samples += frame->pages->samples < U8_MAX;
}
