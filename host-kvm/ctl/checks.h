/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs all of doctor's checks. They only read. */
#ifndef VHP_CHECKS_H
#define VHP_CHECKS_H

#include "command.h"

/* A document with the arrays "checks" and "vms" */
JsonObject *vhp_examine_host(const VhpCtl *ctl);

#endif
