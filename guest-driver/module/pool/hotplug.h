/* SPDX-License-Identifier: GPL-2.0-only */
/* Empties the pool when memory is to go offline, or the guest is to hibernate. */
#ifndef VIRTIO_HUGEPAGE_HOTPLUG_H
#define VIRTIO_HUGEPAGE_HOTPLUG_H

#include <linux/types.h>

/*
 * The worker holds this lock while it looks at struct pages, which may go offline.
 * It nests, so that the stand-in can work under the worker's hold.
 */
void vh_lock_memory(void);
void vh_unlock_memory(void);

/* Call with that lock held. If it is true, leave all frames alone. */
bool vh_memory_is_changing(void);

int vh_hotplug_init(void);
void vh_hotplug_exit(void);
void vh_hotplug_unload(void);

#endif
