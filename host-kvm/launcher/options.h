/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The launcher's options, and how they get to its library. */
#ifndef VHP_OPTIONS_H
#define VHP_OPTIONS_H

#include <glib.h>

#include "policy/host/inputs.h"

/*
 * It holds the options, quoted as for a shell. Only these two programs use it.
 */
#define VHP_OPTIONS_VARIABLE "VIRTIO_HUGEPAGE_RUN"

typedef struct VhpRunOptions {
    VhpSettings settings;
    char *runtime_dir; /* absolute, since QEMU may change its directory */
} VhpRunOptions;

/* Takes the options out of the arguments, which keep the program's name. */
bool vhp_run_options_parse(VhpRunOptions *options, int *argc, char ***argv,
                           GError **error);

char *vhp_run_options_to_text(const VhpRunOptions *options);
bool vhp_run_options_from_text(VhpRunOptions *options, const char *text,
                               GError **error);

#endif
