/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A heat map numbers a VM's frames from zero, through all of its windows. */
#ifndef VHP_WINDOWS_H
#define VHP_WINDOWS_H

#include "core/vm.h"
#include "sample.h"

uint64_t vhp_windows_frames(const VhpVm *vm);

/* Gives each of the target's looks its address. */
void vhp_windows_locate(const VhpVm *vm, VhpTarget *target);

/* Records what the looks found, and sends the VM those frames' heat. */
void vhp_windows_record(VhpVm *vm, const VhpTarget *target,
                        unsigned alpha_percent);

#endif
