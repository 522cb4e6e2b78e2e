/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The guest RAM of another process, as the engine needs it */
#ifndef VHP_ATTACH_GUEST_RAM_H
#define VHP_ATTACH_GUEST_RAM_H

#include <sys/types.h>

#include "engine/layout.h"
#include "mappings.h"

/* The owner of one backend */
typedef struct VhpRamOwner {
    VhpRamMapping mapping;
    int fd; /* of its file if it is shared memory, or -1 */
} VhpRamOwner;

/*
 * Reads the process's mappings. A backend that @old has too keeps its owner.
 * Guest addresses are unknown, so the backends follow each other in the layout.
 * Returns NULL if the process has ended.
 */
VhpLayout *vhp_guest_ram_read(pid_t pid, const VhpQemuArgs *args,
                              const VhpLayout *old);

/* The owner of the backend in which @address lies, or NULL */
const VhpRamOwner *vhp_guest_ram_owner_at(const VhpLayout *layout,
                                          const uint8_t *address);

/* Whether the VMM forbids huge pages in all of it, as QEMU does for postcopy */
bool vhp_guest_ram_forbids_thp(const VhpLayout *layout);

#endif
