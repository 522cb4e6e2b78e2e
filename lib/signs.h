/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Cheap signs that a VM's page tables, or the host's settings for them, may
 * have changed. Reading them costs the same for a VM of any size. The daemon
 * watches them for all VMs, and an engine without a daemon for its own.
 */
#ifndef VHP_SIGNS_H
#define VHP_SIGNS_H

#include <stdbool.h>
#include <stdint.h>

#define VHP_SIGNS_INTERVAL_MS 1000

/* A sign that cannot be read is zero. */
typedef struct VhpSigns {
    uint64_t host; /* changes with any split, and with THP's or KSM's mode */
    uint64_t resident_pages; /* of the VM's process */
} VhpSigns;

/* Returns the text of a file, for the caller to free, or NULL. */
typedef char *VhpReadFunc(void *opaque, const char *folder, const char *name);

uint64_t vhp_signs_read_host(VhpReadFunc *read, void *opaque);

/* @process is a folder such as "proc/self". */
uint64_t vhp_signs_read_resident(VhpReadFunc *read, void *opaque,
                                 const char *process);

static inline bool vhp_signs_are_known(VhpSigns signs)
{
    return signs.host && signs.resident_pages;
}

/* If so, @now replaces *@last. Unknown signs always count as a change. */
bool vhp_signs_have_changed(VhpSigns *last, VhpSigns now);

#endif
