/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What doctor expects a VM to gain from us, and what that would cost. */
#ifndef VHP_WORTH_H
#define VHP_WORTH_H

#include "exam.h"

/* Adds the estimates to each surveyed VM. What cannot be known is null. */
void vhp_estimate_worth(VhpExam *exam);

/* Call it after the estimates. */
void vhp_check_reporting(VhpExam *exam);

/* Prints a table of the VMs that have something to gain, if any has. */
void vhp_print_worth(const GPtrArray *vms);

#endif
