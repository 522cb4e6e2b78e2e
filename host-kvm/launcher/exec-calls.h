/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows a wrapper's exec. */
#ifndef VHP_EXEC_CALLS_H
#define VHP_EXEC_CALLS_H

/*
 * Call it in a wrapper such as taskset or a shell. If that process replaces
 * itself with a program that cannot take the library, one line says so.
 */
void vhp_watch_exec(const char *options);

#endif
