/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Borrows DAMON's sysfs interface. It has one set of kdamonds for the whole
 * host, and resizing that set destroys them all. So we take it only when it is
 * empty, and note our kdamond's pid to know it again.
 */
#ifndef VHP_KDAMOND_H
#define VHP_KDAMOND_H

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#define VHP_NO_DAMON(option)                                                   \
    "the kernel lacks " option                                                 \
    "; boot another, or load the driver in the guests"

typedef struct VhpKdamond {
    const char *root; /* of /proc and /sys */
    const char *runtime_dir; /* for the note */
    int context; /* a descriptor of its context's folder, while we have it */
} VhpKdamond;

/* Changes nothing. The error gives the cause and the fix. */
bool vhp_kdamond_available(const char *root, GError **error);

/* Makes a kdamond with one context. Release it, even if this fails. */
bool vhp_kdamond_take(VhpKdamond *kdamond, GError **error);

/* Writes to a file of the context, whose name is given as for printf(). */
bool vhp_kdamond_set(const VhpKdamond *kdamond, GError **error,
                     const char *value, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

bool vhp_kdamond_start(const VhpKdamond *kdamond, GError **error);

/* Has the schemes list their regions, and adds its CPU time to *@cpu_ns. */
bool vhp_kdamond_report(const VhpKdamond *kdamond, uint64_t *cpu_ns,
                        GError **error);

/* Stops our kdamond, also one that a killed observer left, and no other. */
void vhp_kdamond_release(VhpKdamond *kdamond);

#endif
