/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the kernel's operations take, in nanoseconds of CPU time. */
#ifndef SIM_COSTS_H
#define SIM_COSTS_H

#include "fake-kernel.h"

/* Round figures, so that tests come out the same on every machine */
extern const FakeCosts sim_nominal_costs;

/*
 * Times the real operations on this process's own memory. An unmerge is timed
 * as the same number of copy-on-write faults. A failed collapse stays nominal.
 */
FakeCosts sim_measure_costs(void);

#endif
