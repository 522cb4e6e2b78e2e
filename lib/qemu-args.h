/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What a QEMU's command line says of its VM. Each takes NUL-separated
 * arguments.
 */
#ifndef VHP_QEMU_ARGS_H
#define VHP_QEMU_ARGS_H

#include <stdbool.h>
#include <stddef.h>

/* The argument after the first -@option or --@option, or NULL */
const char *vhp_qemu_option(const char *cmdline, size_t size,
                            const char *option);

/*
 * A property in an argument such as "socket,id=a,server" or {"id": "a"}; or
 * NULL, as also for no argument. One without a value is "on".
 */
char *vhp_qemu_property(const char *argument, const char *name);

/* The argument of that -@option in which @name is @value, or NULL */
const char *vhp_qemu_find(const char *cmdline, size_t size, const char *option,
                          const char *name, const char *value);

/* Whether a -device has a type whose name starts with @prefix */
bool vhp_qemu_has_device(const char *cmdline, size_t size, const char *prefix);

/* The -name, as clean text; or NULL */
char *vhp_qemu_name(const char *cmdline, size_t size);

#endif
