/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Checks the daemon, and what each VM needs next. */
#ifndef VHP_CHECK_VMS_H
#define VHP_CHECK_VMS_H

#include "exam.h"

void vhp_check_daemon(VhpExam *exam);
void vhp_check_vms(VhpExam *exam);

#endif
