/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All the parts of the daemon that an operator can look at or steer */
#ifndef VHP_OVERVIEW_H
#define VHP_OVERVIEW_H

#include "heat/observer.h"
#include "link/server.h"

typedef struct VhpOverview {
    VhpFleet *fleet;
    VhpRounds *rounds;
    VhpCompactor *compactor;
    VhpObserver *observer;
    VhpLinkServer *link_server;
    char *reload_error; /* of the last reload, or NULL */
} VhpOverview;

#endif
