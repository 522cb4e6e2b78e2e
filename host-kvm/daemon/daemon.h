/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The daemon as a whole: it makes its parts, and joins them up. Each folder
 * calls only those before it:
 *
 *   policy/ decisions, with no I/O
 *   io/     sockets, threads, the log and the clock
 *   core/   the VMs, and the rounds that work out their budgets
 *   link/   the devices' socket, and their messages
 *   heat/   heat that the host observes
 *   admin/  status, settings and metrics for operators
 */
#ifndef VHP_DAEMON_H
#define VHP_DAEMON_H

#include "admin/admin.h"
#include "admin/exporter.h"

typedef struct VhpDaemon {
    VhpFleet fleet;
    VhpRounds rounds;
    VhpOverview parts;
    VhpPoller *poller;
    VhpAdmin *admin;
    VhpExporter *exporter;
    int lock_fd;
} VhpDaemon;

VhpDaemon *vhp_daemon_new(const VhpOptions *options, GError **error);
void vhp_daemon_free(VhpDaemon *daemon);

/* Keeps the old configuration if it fails. */
bool vhp_daemon_reload(VhpDaemon *daemon, GError **error);

#endif
