/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which programs are QEMU, and which of them the library cannot get into */
#ifndef VHP_PROGRAM_H
#define VHP_PROGRAM_H

#include <stdbool.h>

/* Whether this process is a QEMU, whatever its name. It opens no file. */
bool vhp_program_is_qemu(void);

/*
 * Returns why the loader would not preload the library into the program at
 * @path, or NULL.
 */
char *vhp_program_objection(const char *path);

#endif
