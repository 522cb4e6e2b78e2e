/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The figures of a VM and of a node, as both status and metrics show them. */
#ifndef VHP_FIGURES_H
#define VHP_FIGURES_H

#include "admin/overview.h"

#define VHP_MAX_FIGURES 48

/* JSON shows a value as it is. The metrics convert it to bytes or a ratio. */
typedef enum VhpUnit {
    VHP_UNIT_PLAIN,
    VHP_UNIT_EVENTS, /* a counter */
    VHP_UNIT_FRAMES,
    VHP_UNIT_FRAMES_TOTAL, /* a counter of frames */
    VHP_UNIT_MS_TOTAL, /* a counter of milliseconds */
    VHP_UNIT_PERMILLE,
} VhpUnit;

typedef struct VhpFigure {
    const char *key;
    VhpUnit unit;
    const char *help;
    uint64_t value; /* VHP_LINK_NONE if it is unknown, or without limit */
} VhpFigure;

/* Each fills @out, always with the same keys, and returns their number. */
size_t vhp_vm_figures(const VhpFleet *fleet, const VhpVm *vm,
                      VhpFigure out[VHP_MAX_FIGURES]);
size_t vhp_node_figures(const VhpOverview *overview, uint32_t node,
                        VhpFigure out[VHP_MAX_FIGURES]);
size_t vhp_daemon_figures(const VhpOverview *overview,
                          VhpFigure out[VHP_MAX_FIGURES]);

/* Reads the host's memory anew; returns a bit for each node worth showing. */
uint64_t vhp_survey_nodes(VhpOverview *overview);

#endif
