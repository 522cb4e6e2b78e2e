/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent's settings, and the reader of its configuration file. */
#ifndef AGENT_SETTINGS_H
#define AGENT_SETTINGS_H

#include "lib/lines.h"
#include "policy/profile.h"
#include "policy/rules.h"

#define VHP_SETTINGS_VERSION 1
#define VHP_MAX_PROGRAMS 256

typedef struct VhpProgram {
    char *path;
    unsigned line;
    uint32_t weight;
    VhpScope promote;
    char *profile_path; /* or NULL */
    unsigned profile_line;
    VhpProfile profile; /* for the caller to load */
} VhpProgram;

typedef struct VhpAgentSettings {
    VhpGuestRules rules;
    VhpProgram programs[VHP_MAX_PROGRAMS];
    size_t count;
} VhpAgentSettings;

/* An empty text gives the defaults. On failure, there is nothing to clear. */
bool vhp_settings_parse(VhpAgentSettings *settings, const void *bytes,
                        size_t size, VhpTextError *error);
void vhp_settings_clear(VhpAgentSettings *settings);

/* NULL if no section names it */
const VhpProgram *vhp_settings_program(const VhpAgentSettings *settings,
                                       const char *path);

#endif
