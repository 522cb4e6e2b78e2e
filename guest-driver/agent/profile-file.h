/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Profiles as text, in CBMM's published format. docs/reference/profiles.md
 * describes it.
 */
#ifndef AGENT_PROFILE_FILE_H
#define AGENT_PROFILE_FILE_H

#include "lib/lines.h"
#include "policy/profile.h"

#define VHP_ROW_TEXT_BYTES 512

/* On failure the profile is left empty. */
bool vhp_profile_parse(VhpProfile *profile, const void *bytes, size_t size,
                       VhpTextError *error);

void vhp_row_format(const VhpRow *row, char text[VHP_ROW_TEXT_BYTES]);

#endif
