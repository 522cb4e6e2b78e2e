/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Checks that the kernel can make huge pages, and that KVM can map them. */
#ifndef VHP_CHECK_KERNEL_H
#define VHP_CHECK_KERNEL_H

#include "exam.h"

void vhp_check_kernel(VhpExam *exam);
void vhp_check_thp(VhpExam *exam);
void vhp_check_shmem(VhpExam *exam);
void vhp_check_fragmentation(VhpExam *exam);
void vhp_check_kvm(VhpExam *exam);
void vhp_check_nx(VhpExam *exam);

#endif
