/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Logging, to the journal where there is one. */
#ifndef VHP_LOG_H
#define VHP_LOG_H

#include <glib.h>

void vhp_log_init(void);

/*
 * Logs an event that a peer can cause at will. Beyond a rate limit, such events
 * are only counted.
 */
void vhp_log_peer(const char *format, ...) G_GNUC_PRINTF(1, 2);

#endif
