/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Two hooks into the page allocator.
 *
 * The redirect answers allocations from the pool (redirect.h).
 * The watch tells us when a huge page is freed, so that it is booked again before
 * small allocations break it up. Both cost a little on every page, so the worker
 * turns them on only while they are of use.
 */
#ifndef VIRTIO_HUGEPAGE_HOOKS_H
#define VIRTIO_HUGEPAGE_HOOKS_H

#include <linux/types.h>

int vh_hooks_init(void);
void vh_hooks_exit(void);

/* False in fallback mode */
bool vh_can_redirect(void);

/*
 * The worker calls it once a round. @placing says that frames may be booked. Patching
 * text takes the CPU hotplug lock, so the caller must not hold vh_memory_lock.
 */
void vh_update_hooks(bool placing);

#endif
