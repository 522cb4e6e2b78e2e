/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The host's settings and limits. We read them, and never write them. */
#ifndef VHP_HOST_STATE_H
#define VHP_HOST_STATE_H

#include <glib.h>

#include "policy/host/inputs.h"

/* Hears of each file that we may not read, once in the life of the process. */
typedef void VhpDeniedFunc(const char *path);

typedef struct VhpHostReader {
    const char *root; /* of /proc and /sys */
    VhpDeniedFunc *on_denied; /* may be NULL */
    unsigned denials;
    /* From vhp_host_hold_files() */
    GHashTable *held; /* descriptors by path */
    char *held_cgroup;
    bool holding;
} VhpHostReader;

/*
 * Keeps each file open that the functions below read, for when QEMU has changed
 * its root. Not their folders: those would lead out of the new root.
 */
void vhp_host_hold_files(VhpHostReader *reader);
void vhp_host_release_files(VhpHostReader *reader);

void vhp_host_read_state(VhpHostReader *reader, VhpHostState *host);
/* What those nodes have to spare, together */
uint64_t vhp_host_spare_on_nodes(VhpHostReader *reader, uint64_t nodes);
unsigned vhp_host_frame_shift(VhpHostReader *reader);
bool vhp_host_has_several_nodes(VhpHostReader *reader);

#endif
