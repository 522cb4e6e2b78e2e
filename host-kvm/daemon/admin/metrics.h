/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's state in Prometheus's text format. */
#ifndef VHP_METRICS_H
#define VHP_METRICS_H

#include "admin/overview.h"

GString *vhp_metrics_print(VhpOverview *overview);

#endif
