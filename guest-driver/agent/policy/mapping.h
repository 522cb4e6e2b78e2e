/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A process's mappings in the terms of a profile, and what it says of them. */
#ifndef VHP_GUEST_MAPPING_H
#define VHP_GUEST_MAPPING_H

#include "policy/profile.h"
#include "virtio_hugepage_agent.h"

#define VHP_PAGE_BYTES UINT64_C(4096)
#define VHP_RANGE_PAGES 512
#define VHP_RANGE_BYTES (VHP_RANGE_PAGES * VHP_PAGE_BYTES)

/* The addresses [start, end) */
typedef struct VhpAddressSpan {
    uint64_t start;
    uint64_t end;
} VhpAddressSpan;

/* Always private and anonymous */
typedef struct VhpMapping {
    VhpAddressSpan span;
    unsigned prot;
    VhpSection section;
    /* Where the section starts, and whether it grows down from there */
    uint64_t base;
    bool downwards;
} VhpMapping;

VhpMapping vhp_mapping_place(const struct vh_agent_process *layout,
                             VhpAddressSpan span, unsigned prot);

/* A part of the mapping as offsets, which randomisation does not change */
VhpAddressSpan vhp_mapping_offsets(const VhpMapping *mapping,
                                   VhpAddressSpan part);

/*
 * The first row that matches @address, or NULL. The answer is the same for all
 * addresses before @until, which is at most the mapping's end.
 */
const VhpRow *vhp_profile_find(const VhpProfile *profile, VhpPolicy policy,
                               const VhpMapping *mapping, uint64_t address,
                               uint64_t *until);

#endif
