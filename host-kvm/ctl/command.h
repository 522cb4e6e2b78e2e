/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hugepagectl's commands, and what they share. */
#ifndef VHP_COMMAND_H
#define VHP_COMMAND_H

#include "document.h"

typedef struct VhpCtl {
    char *runtime_dir;
    char *root;
    gboolean json;
    gboolean svg;
    gboolean heat;
    double interval; /* of top, in seconds */
    int count; /* of top's updates; 0 for no end */
    bool colour;
} VhpCtl;

/* @args ends with NULL. A command may fail without an error: doctor does. */
typedef bool VhpCommandFunc(const VhpCtl *ctl, char **args, GError **error);

VhpCommandFunc vhp_command_status;
VhpCommandFunc vhp_command_top;
VhpCommandFunc vhp_command_map;
VhpCommandFunc vhp_command_explain;
VhpCommandFunc vhp_command_set;
VhpCommandFunc vhp_command_metrics;
VhpCommandFunc vhp_command_check_config;
VhpCommandFunc vhp_command_doctor;

#endif
