/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Loads the configuration and profiles. What is wrong goes to stderr. */
#ifndef AGENT_FILES_H
#define AGENT_FILES_H

#include "settings.h"

bool load_profile(VhpProfile *profile, const char *path);

/*
 * Loads the file and the profiles that it names. A NULL @path means the usual
 * file, which need not exist.
 */
bool load_settings(VhpAgentSettings *settings, const char *path);

#endif
