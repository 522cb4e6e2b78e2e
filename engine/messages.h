/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The link's messages that are about the whole VM, for a carrier to pass on. */
#ifndef VHP_MESSAGES_H
#define VHP_MESSAGES_H

#include "engine/status.h"
#include "lib/link-codec.h"

GBytes *vhp_layout_message(const VhpLayout *layout);
GBytes *vhp_report_message(const VhpStatus *status);

/* @message must be a whole VHP_LINK_GRANT. */
void vhp_grant_from_message(VhpGrant *grant, const VhpMessage *message);

#endif
