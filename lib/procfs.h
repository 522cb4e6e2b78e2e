/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads the small text files of /proc and /sys. */
#ifndef VHP_PROCFS_H
#define VHP_PROCFS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include <glib.h>

#define VHP_THP_FOLDER "sys/kernel/mm/transparent_hugepage"
/* The build host's headers may not have it yet. */
#define VHP_PAGEMAP_SCAN _IOWR('f', 16, uint64_t[12])

/* Whether the kernel has that request, for a descriptor of a pagemap */
bool vhp_procfs_can_scan(int pagemap);

/*
 * Returns the text of a file below @root, without the space around it, or NULL.
 * The error is of G_FILE_ERROR.
 */
char *vhp_procfs_read(const char *root, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Likewise for an open file, which Linux writes anew for each such read */
char *vhp_procfs_reread(int fd);

/* The others take what those returned, and find nothing in NULL. */

/* Finds the number after @key on a line, as in "MemTotal:  16 kB". */
bool vhp_procfs_field(const char *text, const char *key, uint64_t *value);

/* The choice in force, as in "always [madvise] never"; or NULL */
char *vhp_procfs_choice(const char *text);
bool vhp_procfs_chose(const char *text, const char *choice);

/* The path in the unified hierarchy, from /proc/PID/cgroup; or NULL */
char *vhp_procfs_cgroup(const char *text);

/* Gets one figure of /proc/buddyinfo: the free blocks of 2^@order pages. */
typedef void VhpFreeBlocksFunc(void *opaque, uint64_t node, const char *zone,
                               unsigned order, uint64_t blocks);
void vhp_procfs_free_blocks(const char *text, VhpFreeBlocksFunc *func,
                            void *opaque);

#endif
