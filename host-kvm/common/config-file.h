/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One file of the daemon's configuration, as text that is safe to show. */
#ifndef VHP_CONFIG_FILE_H
#define VHP_CONFIG_FILE_H

#include "lib/keyfile.h"
#include "lib/text.h"

/* @where is "FILE:LINE". */
typedef bool VhpConfigEntryFunc(const VhpKeyfileEntry *entry, const char *where,
                                void *opaque, GError **error);

/* Errors, also those of @func, start with the file and the line. */
bool vhp_config_file_read(const char *path, VhpConfigEntryFunc *func,
                          void *opaque, GError **error);

#endif
