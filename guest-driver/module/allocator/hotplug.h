/* SPDX-License-Identifier: GPL-2.0-only */
/* Empties the pool when memory is to go offline, or the guest is to hibernate. */
#ifndef VIRTIO_HUGEPAGE_HOTPLUG_H
#define VIRTIO_HUGEPAGE_HOTPLUG_H

#include <linux/types.h>

/*
 * Keeps memory online while a work looks at struct pages. The first fails while memory
 * goes offline or the guest hibernates, and a round follows when that is over. The second
 * always succeeds, but must not be called under vh_lock().
 */
bool vh_try_lock_memory(void);
void vh_lock_memory(void);
void vh_unlock_memory(void);

int vh_hotplug_init(void);
void vh_hotplug_exit(void);
void vh_hotplug_unload(void);

#endif
