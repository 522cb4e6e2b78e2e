/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads QEMU's blocks of memory from smaps, and adds up those of guest RAM. */
#ifndef VHP_MAPPINGS_H
#define VHP_MAPPINGS_H

#include "lib/qemu-args.h"
#include "virtio_hugepage_link.h"

/* Sizes are in bytes. */
typedef struct VhpRamUsage {
    uint64_t size;
    uint64_t resident;
    uint64_t huge;
    uint64_t hugetlb;
    bool mergeable; /* any part of it */
    VhpObstacle obstacle; /* to any part of it */
} VhpRamUsage;

/*
 * Whether a large mapping is laid out as QEMU lays out RAM. Only from smaps is
 * the answer sure, but maps is far cheaper to read, and rules most programs
 * out.
 */
bool vhp_mappings_look_like_qemu(const char *maps_or_smaps);

/* @mountinfo may be empty. */
VhpRamUsage vhp_mappings_guest_ram(const char *smaps, const char *mountinfo,
                                   const VhpQemuArgs *args);

#endif
