/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Carries the engine inside an unmodified QEMU, on a thread of its own. */
#ifndef VHP_LAUNCHER_CARRIER_H
#define VHP_LAUNCHER_CARRIER_H

#include "lib/qemu-args.h"
#include "options.h"

/* Call it once, before QEMU's main(). */
void vhp_carrier_configure(const VhpRunOptions *options,
                           const VhpQemuArgs *args);

/* Call when there is guest RAM. It starts the thread, unless that runs. */
void vhp_carrier_start(void);

/* Call it before each KVM_RUN. Only the first call takes a lock. */
void vhp_carrier_note_vcpu_run(void);

#endif
