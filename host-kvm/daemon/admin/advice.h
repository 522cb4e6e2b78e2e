/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Gathers the facts from which policy/next-step.c chooses a step. */
#ifndef VHP_ADVICE_H
#define VHP_ADVICE_H

#include "admin/overview.h"
#include "document.h"
#include "policy/next-step.h"

typedef struct VhpAdviser {
    const VhpFleet *fleet;
    VhpHostFacts host;
    const char *observer_obstacle; /* why the observer cannot work, or NULL */
} VhpAdviser;

/* Reads the host's settings, so make one for each request and not each VM. */
VhpAdviser vhp_adviser(const VhpOverview *overview);

/* These add members to the JSON of a VM, and of the daemon. */
void vhp_advise_on_vm(const VhpAdviser *adviser, const VhpVm *vm,
                      JsonObject *object);
void vhp_advise_on_observer(const VhpAdviser *adviser, JsonObject *document);

#endif
