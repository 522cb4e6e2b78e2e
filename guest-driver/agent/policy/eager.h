/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which parts of a process to fault in early, by its profile's eager rows. */
#ifndef VHP_GUEST_EAGER_H
#define VHP_GUEST_EAGER_H

#include "policy/mapping.h"
#include "policy/rules.h"

/*
 * The addresses that have been dealt with. Each is faulted in once, so what a
 * process gives back with MADV_DONTNEED stays free. Zeroed, it is empty.
 */
typedef struct VhpEager {
    VhpAddressSpan *done; /* ascending, and apart */
    size_t count;
} VhpEager;

/* Faulting in stops well short of pressure, and of a tenth of all memory. */
bool vhp_eager_affordable(const VhpGuestRules *rules, uint32_t available_mib,
                          uint32_t total_mib);

/* Returns false to stop; the same piece is then offered the next time. */
typedef bool VhpFaultFunc(void *opaque, VhpAddressSpan piece);

/*
 * Offers what is new in @mappings, which ascend, as whole pages within one
 * range at a time. What is no longer mapped is forgotten.
 */
void vhp_eager_advance(VhpEager *eager, const VhpProfile *profile,
                       const VhpMapping *mappings, size_t count,
                       VhpFaultFunc *fault, void *opaque);
void vhp_eager_clear(VhpEager *eager);

#endif
