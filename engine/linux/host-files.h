/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads the host's files in /proc and /sys. We never write them. */
#ifndef VHP_HOST_FILES_H
#define VHP_HOST_FILES_H

#include "lib/procfs.h"

/* Hears of each file that we may not read, once in the life of the process. */
typedef void VhpDeniedFunc(const char *path);

typedef struct VhpHostReader {
    const char *root; /* of /proc and /sys */
    char *process; /* such as "proc/123", or NULL for our own */
    VhpDeniedFunc *on_denied; /* may be NULL */
    unsigned denials;
    /* From vhp_host_hold_files() */
    GHashTable *held; /* descriptors by path */
    char *held_cgroup;
    bool holding;
} VhpHostReader;

static inline const char *vhp_host_process(const VhpHostReader *reader)
{
    return reader->process ?: "proc/self";
}

/* A file that exists but cannot be read counts as a denial. */
char *vhp_host_text(VhpHostReader *reader, const char *folder,
                    const char *name);
/* Reads a file that we can do without, so a failure is no denial. */
char *vhp_host_optional_text(VhpHostReader *reader, const char *folder,
                             const char *name);
/* The number that a file starts with, or VHP_LINK_NONE */
uint64_t vhp_host_number(VhpHostReader *reader, const char *folder,
                         const char *name);

bool vhp_host_root_has_changed(const VhpHostReader *reader);

#endif
