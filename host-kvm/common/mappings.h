/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds guest RAM in another process's smaps. The text is not trusted. */
#ifndef VHP_MAPPINGS_H
#define VHP_MAPPINGS_H

#include <sys/types.h>

#include "lib/qemu-args.h"
#include "virtio_hugepage_link.h"

/* Sizes are in bytes. */
typedef struct VhpRamUsage {
    uint64_t size;
    uint64_t resident;
    uint64_t huge;
    uint64_t hugetlb;
    bool mergeable; /* any part of it */
    bool misplaced; /* some file is mapped off a frame's boundary */
    VhpObstacle obstacle; /* to any part of it */
} VhpRamUsage;

/*
 * Whether a large mapping is laid out as QEMU lays out RAM. Only from smaps is
 * the answer sure, but maps is far cheaper to read, and rules most programs
 * out.
 */
bool vhp_mappings_look_like_qemu(const char *maps_or_smaps);

/* Whether the process has a vCPU of KVM's */
bool vhp_mappings_use_kvm(const char *maps_or_smaps);

/* Changes when a large mapping comes, goes or gets another file */
uint64_t vhp_mappings_digest(const char *maps);

typedef struct VhpRamMapping {
    uint64_t start;
    VhpRamUsage usage;
    dev_t device;
    uint64_t inode; /* zero for anonymous memory */
    uint64_t offset;
    bool shared;
    bool hugetlb;
    bool no_thp; /* some of it has MADV_NOHUGEPAGE */
} VhpRamMapping;

/* Returns VhpRamMappings, oldest first. @mountinfo may be empty. */
GArray *vhp_mappings_find_ram(const char *smaps, const char *mountinfo,
                              const VhpQemuArgs *args);

/* The sum over those mappings */
VhpRamUsage vhp_mappings_guest_ram(const char *smaps, const char *mountinfo,
                                   const VhpQemuArgs *args);

#endif
