/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the host's kernel offers, and how that is set. The daemon and doctor
 * both read it here, so that they give the same advice.
 */
#ifndef VHP_KERNEL_FEATURES_H
#define VHP_KERNEL_FEATURES_H

#include <stdbool.h>

#include <glib.h>

#include "steps.h"

/* Returns false with no error if the kernel lacks PAGEMAP_SCAN. */
bool vhp_kernel_can_scan(const char *root, GError **error);

/*
 * The choice in force for 2 MiB pages, where @setting is "enabled" or
 * "shmem_enabled"; or NULL. @sized says that it comes from the file for that
 * size, and not from the general one.
 */
char *vhp_kernel_thp_mode(const char *root, const char *setting, bool *sized);

/* The step that turns THP on, if it is set to never */
VhpStep vhp_kernel_thp_step(const char *root);

/* The ways in which the observer could measure heat */
typedef struct VhpTrackers {
    bool idle_pages;
    bool damon;
    /* A module that excludes all other users, or NULL. Only root can tell. */
    const char *damon_holder;
} VhpTrackers;

VhpTrackers vhp_kernel_trackers(const char *root);

#endif
