/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Three hooks into the page allocator. Each costs a little on every page, so they are
 * on only while frames may be booked.
 *
 * The redirect answers allocations from the pool (redirect.h). One tracepoint tells us
 * when a huge page is freed, so that it is booked again before small allocations break
 * it up. Another tells us when a node runs short, so that the pool yields in time.
 */
#ifndef VIRTIO_HUGEPAGE_HOOKS_H
#define VIRTIO_HUGEPAGE_HOOKS_H

#include <linux/types.h>

int vh_hooks_init(void);
void vh_hooks_exit(void);
/* For the start and the end of the module. The second waits until no task is in the redirect. */
int vh_hooks_load(void);
void vh_hooks_unload(void);

/* False in fallback mode */
bool vh_can_redirect(void);

/* Call under vh_lock(). @placing says that frames may be booked. */
void vh_update_hooks(bool placing);

#endif
