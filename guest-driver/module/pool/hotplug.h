/* SPDX-License-Identifier: GPL-2.0-only */
/* Empties the pool when memory is to go offline, or the guest is to hibernate. */
#ifndef VIRTIO_HUGEPAGE_HOTPLUG_H
#define VIRTIO_HUGEPAGE_HOTPLUG_H

#include <linux/mutex.h>

/* The worker holds it while it looks at struct pages, which may go offline. */
extern struct mutex vh_memory_lock;

/* Call with that lock held. If it is true, leave all frames alone. */
bool vh_memory_is_changing(void);

int vh_hotplug_init(void);
void vh_hotplug_exit(void);

#endif
