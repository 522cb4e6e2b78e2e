/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Checks each message from a device, and takes it in. */
#ifndef VHP_RECEIVE_H
#define VHP_RECEIVE_H

#include "core/round.h"

/* Returns the peer's fault, for which it is to be dropped, or NULL. */
const char *vhp_receive(VhpRounds *rounds, VhpVm *vm,
                        const VhpMessage *message);

#endif
