/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's state and the devices' answers, as JSON. */
#ifndef VHP_STATUS_H
#define VHP_STATUS_H

#include "document.h"
#include "admin/overview.h"

const char *vhp_state_name(unsigned state);
const char *vhp_carrier_name(unsigned carrier);
const char *vhp_source_name(VhpSource source);

/* With @only, the other VMs are left out. */
GString *vhp_status_print(VhpOverview *overview, const VhpVm *only);

/* A document for a map or an explanation. Its "vm" has no advice yet. */
JsonObject *vhp_status_answer(const VhpFleet *fleet, const VhpVm *vm,
                              const VhpMessage *answer);

#endif
