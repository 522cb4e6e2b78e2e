/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The host's settings. We read them, and never write them. */
#ifndef VHP_HOST_STATE_H
#define VHP_HOST_STATE_H

#include "engine/linux/host-memory.h"
#include "lib/signs.h"

/*
 * Keeps each file open that we read, for when QEMU has changed its root or its
 * user. Not their folders: those would lead out of the new root.
 */
void vhp_host_hold_files(VhpHostReader *reader);
void vhp_host_release_files(VhpHostReader *reader);

void vhp_host_read_state(VhpHostReader *reader, VhpHostState *host);
VhpSigns vhp_host_read_signs(VhpHostReader *reader);
unsigned vhp_host_frame_shift(VhpHostReader *reader);

#endif
