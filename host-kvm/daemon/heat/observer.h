/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Gets heat from virtio-hugepage-observer, for VMs whose guests do not supply
 * it.
 */
#ifndef VHP_OBSERVER_H
#define VHP_OBSERVER_H

#include "core/round.h"

typedef struct VhpObserver VhpObserver;

VhpObserver *vhp_observer_new(VhpRounds *rounds);
void vhp_observer_free(VhpObserver *observer);

/* Call when a VM may have begun or ceased to need it. */
void vhp_observer_wake(VhpObserver *observer);
/* Call after a reload, to cut a pause short. */
void vhp_observer_reconsider(VhpObserver *observer);

/* The tracker in use, and why a VM is not observed. Either may be NULL. */
const char *vhp_observer_name(const VhpObserver *observer);
const char *vhp_observer_error(const VhpObserver *observer);

#endif
