/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When to read which page tables. A scan follows a sign of change (signs.h).
 *
 * A huge or empty frame has one entry, and a frame of base pages has 512. So
 * every scan reads the first kind, and finds each split. The second kind is
 * read in sweeps, soonest where it last changed.
 */
#ifndef VHP_SCAN_RULES_H
#define VHP_SCAN_RULES_H

#include "lib/pace.h"
#include "lib/signs.h"

/* A scan comes this often without a sign, since signs miss a few changes. */
#define VHP_SAFETY_SCAN_MS 30000

/* For the sweeps that are due, and for those that come early */
#define VHP_DUE_SWEEP_SHARE ((VhpCpuShare){ 20, 60000 })
#define VHP_EARLY_SWEEP_SHARE ((VhpCpuShare){ 1, 300000 })

/* One group of frames. Zeroed, it has just changed, and is due. */
typedef struct VhpSweep {
    int64_t done_ms;
    uint32_t delay_ms;
} VhpSweep;

/* Sweeps go in this order. */
typedef enum VhpUrgency {
    VHP_URGENCY_CHANGED,
    VHP_URGENCY_DUE,
    VHP_URGENCY_EARLY,
    VHP_URGENCY_NONE, /* it has just been swept */
} VhpUrgency;

VhpUrgency vhp_sweep_urgency(const VhpSweep *sweep, int64_t now_ms);

/*
 * When a group needs a scan without a sign, or INT64_MAX. Soon after a change,
 * a few page faults may complete a frame, and those are too few for a sign.
 */
int64_t vhp_sweep_due_ms(const VhpSweep *sweep);

/* How much of its quota's @left_ns the sweeps of one urgency may take */
uint64_t vhp_sweep_allowance_ns(VhpUrgency urgency, uint64_t left_ns);

/* @has_gaps says that page faults can still change the group's base frames. */
void vhp_sweep_done(VhpSweep *sweep, bool changed, bool has_gaps,
                    int64_t now_ms);

/* @may_overshoot says that page faults could take the VM over a budget. */
int64_t vhp_poll_interval_ms(bool may_overshoot);

/* The least time between two scans that take @took_ns, sweeps apart */
int64_t vhp_scan_interval_ms(VhpRest *rest, int64_t took_ns,
                             bool may_overshoot);

#endif
