/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The admin socket: one line of JSON in, one line out. */
#ifndef VHP_ADMIN_H
#define VHP_ADMIN_H

#include "admin/overview.h"

typedef struct VhpAdmin VhpAdmin;

VhpAdmin *vhp_admin_new(VhpOverview *overview, VhpPoller *poller,
                        GError **error);
void vhp_admin_free(VhpAdmin *admin);

#endif
