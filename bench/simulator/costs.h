/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the kernel's operations take, in nanoseconds of CPU time. */
#ifndef SIM_COSTS_H
#define SIM_COSTS_H

#include <glib.h>

/* For one frame, unless the name says that it is for a call */
typedef struct SimCosts {
    gint64 scan_call;
    gint64 scan_huge;
    gint64 scan_base;
    gint64 locate;
    gint64 collapse;
    gint64 failed_collapse;
    gint64 split;
    gint64 vacate;
    gint64 withhold;
    gint64 unmerge;
    gint64 read_host_call;
} SimCosts;

/* Round figures, so that tests come out the same on every machine */
extern const SimCosts sim_nominal_costs;

/*
 * Times the real operations on this process's own memory. An unmerge is timed
 * as the same number of copy-on-write faults. A failed collapse stays nominal.
 */
SimCosts sim_measure_costs(void);

#endif
