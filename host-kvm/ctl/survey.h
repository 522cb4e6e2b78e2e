/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What /proc says of the host's processes. Needs no daemon and no device. */
#ifndef VHP_SURVEY_H
#define VHP_SURVEY_H

#include "document.h"

/*
 * Adds an object to @vms for each QEMU, and the name of every other program
 * that runs to the set @others.
 */
void vhp_survey_processes(const char *root, JsonArray *vms, GHashTable *others);

#endif
