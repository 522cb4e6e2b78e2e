/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Asks the daemon, over the admin socket. */
#ifndef VHP_CLIENT_H
#define VHP_CLIENT_H

#include "command.h"

/* @vm may be NULL. */
JsonObject *vhp_request_new(const char *command, const char *vm);

/* Returns the reply. A refusal becomes the error. */
JsonObject *vhp_request_send(const VhpCtl *ctl, JsonObject *request,
                             GError **error);

/* Both, for a request that has nothing more to say */
JsonObject *vhp_ask(const VhpCtl *ctl, const char *command, const char *vm,
                    GError **error);

/* For a request that the daemon passes on to a VM, and so may take longer */
JsonObject *vhp_query_send(const VhpCtl *ctl, JsonObject *request,
                           GError **error);

#endif
