/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Compacts the host in bounded batches, if the configuration says so. */
#ifndef VHP_COMPACTOR_H
#define VHP_COMPACTOR_H

#include "core/fleet.h"

typedef struct VhpCompactor VhpCompactor;

VhpCompactor *vhp_compactor_new(const VhpFleet *fleet);
void vhp_compactor_free(VhpCompactor *compactor);

/* Starts a batch if one is due. VMs lack @wanted frames on @node. */
void vhp_compactor_consider(VhpCompactor *compactor, uint32_t node,
                            uint64_t wanted);

uint64_t vhp_compactor_batches(const VhpCompactor *compactor, uint32_t node);

#endif
