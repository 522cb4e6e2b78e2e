/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The launcher's options, and how they get to its library. */
#ifndef VHP_OPTIONS_H
#define VHP_OPTIONS_H

#include <glib.h>

#include "engine/policy/inputs.h"

typedef struct VhpRunOptions {
    VhpSettings settings;
    char *runtime_dir; /* absolute, since QEMU may change its directory */
    /* The name of a link that QEMU was called by, or NULL */
    char *process_name;
    gboolean version;
} VhpRunOptions;

void vhp_run_options_clear(VhpRunOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VhpRunOptions, vhp_run_options_clear)

/* Takes the options out of the arguments, which keep the program's name. */
bool vhp_run_options_parse(VhpRunOptions *options, int *argc, char ***argv,
                           GError **error);

/*
 * Says why the library cannot be loaded. Under --merge off, QEMU must not run.
 */
bool vhp_go_on_without_library(const char *objection,
                               const VhpRunOptions *options);

/* The text is quoted as for a shell. */
char *vhp_run_options_to_text(const VhpRunOptions *options);
bool vhp_run_options_from_text(VhpRunOptions *options, const char *text,
                               GError **error);

#endif
