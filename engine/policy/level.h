/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Extra memory is a loan. Filling a gap, unmerging, swapping in and keeping
 * duplicates from KSM all make a VM larger than it is on stock QEMU. These
 * rules say how much may be lent, and when the loan is called in.
 *
 * The host and each node have a reserve. Memory is lent only above twice that.
 * Below, KSM is shown more and more, and at the reserve it sees everything.
 */
#ifndef VHP_LEVEL_H
#define VHP_LEVEL_H

#include "engine/policy/inputs.h"

/* What may be lent, or VHP_LINK_NONE if there is no bound */
uint64_t vhp_supply_spare(VhpSupply supply);

/* Whether taking memory from it is likely to evict something */
bool vhp_supply_is_exhausted(VhpSupply supply);

bool vhp_supply_is_tight(VhpSupply supply, VhpLevel before);

/*
 * How much must be freed to keep the kernel from reclaiming in the VM's
 * cgroups, on the host, or on the @nodes that the VM is bound to
 */
uint64_t vhp_shortfall(const VhpHostState *host, VhpSupply nodes);

/* Whether a few frames can be added without making a cgroup reclaim */
bool vhp_cgroup_has_headroom(const VhpHostState *host);

/* The part of a VM's RAM that may be kept from KSM, at that level */
unsigned vhp_supply_unmerged_percent(VhpSupply supply, VhpLevel level);

/* @merged_bytes is what KSM saves in this VM. */
VhpLevel vhp_supply_level(VhpSupply supply, VhpLevel before,
                          const VhpHostState *host, uint64_t merged_bytes);

/*
 * Whether the VM could reach a cgroup's limit, if its guest wrote to the
 * @growth bytes of RAM that take no memory now. A limit that is hidden could.
 */
bool vhp_limit_is_in_reach(const VhpHostState *host, bool before,
                           uint64_t growth);

/* What the host and the cgroups can lend, if no limit is in reach */
uint64_t vhp_host_spare(const VhpHostState *host);

/* The same for a moment, during which the host's reserve may be used */
uint64_t vhp_host_borrowable(const VhpHostState *host);

/* How soon others on the host could use up @spare bytes */
int64_t vhp_spare_lasts_ms(uint64_t spare);

#endif
