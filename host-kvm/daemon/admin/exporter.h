/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Serves the metrics over HTTP, and writes them to a text file. */
#ifndef VHP_EXPORTER_H
#define VHP_EXPORTER_H

#include "admin/overview.h"

typedef struct VhpExporter VhpExporter;

VhpExporter *vhp_exporter_new(VhpOverview *overview);
void vhp_exporter_free(VhpExporter *exporter);

/* Changes nothing if it fails. */
bool vhp_exporter_configure(VhpExporter *exporter, const VhpConfig *config,
                            GError **error);

#endif
