/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Checks how KSM, balloons and tuning daemons bear on huge pages. */
#ifndef VHP_CHECK_OVERCOMMIT_H
#define VHP_CHECK_OVERCOMMIT_H

#include "exam.h"

void vhp_check_ksm(VhpExam *exam);
void vhp_check_heat(VhpExam *exam);
void vhp_check_tuners(VhpExam *exam);
void vhp_check_balloon(VhpExam *exam);
void vhp_check_mappings(VhpExam *exam);

#endif
