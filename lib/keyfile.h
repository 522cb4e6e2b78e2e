/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The syntax of the daemon's and the agent's configuration.
 *
 * GKeyFile keeps no line numbers, and minds byte order marks and letter case.
 * inih cuts headings at 49 bytes, which is too few for a program's path, and
 * does not report a section that has no settings.
 */
#ifndef VHP_KEYFILE_H
#define VHP_KEYFILE_H

#include "lib/lines.h"

/*
 * A section's heading, or a setting in it. Labels and values can be any bytes.
 */
typedef struct VhpKeyfileEntry {
    unsigned line;
    const char *section; /* lower case */
    const char *label; /* what follows the section's name, or "" */
    const char *key; /* lower case, with hyphens; NULL for a heading */
    const char *value;
} VhpKeyfileEntry;

typedef struct VhpKeyfileReader {
    bool (*take)(const VhpKeyfileEntry *entry, void *opaque,
                 VhpTextError *error);
    void *opaque;
    /*
     * A quote that is not closed is an error, except in this key's value, if
     * there is such a key: a file's name may start with one.
     */
    const char *file_key;
} VhpKeyfileReader;

bool vhp_keyfile_parse(const VhpKeyfileReader *reader, const void *bytes,
                       size_t size, VhpTextError *error);

/* A value or label that was read, as it must be written to read the same */
char *vhp_keyfile_quote(const char *text);

#endif
