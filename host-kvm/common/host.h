/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The host's free memory and its processes. @root is "/", except in tests. */
#ifndef VHP_HOST_H
#define VHP_HOST_H

#include <sys/types.h>

#include "lib/arith.h"
#include "lib/fragmentation.h"
#include "lib/procfs.h"
#include "lib/text.h"
#include "virtio_hugepage_link.h"

typedef struct VhpHostMemory {
    uint64_t nodes; /* a bit for each that is known */
    VhpFreeMemory free[VHP_LINK_MAX_NODES];
} VhpHostMemory;

/* Leaves @memory without nodes if it fails. */
bool vhp_host_memory(const char *root, VhpHostMemory *memory, GError **error);

/* In clock ticks since boot, to tell a process from a later one; or zero */
uint64_t vhp_process_start_time(const char *root, pid_t pid);

/* Returns NULL if it is unknown. */
char *vhp_process_cgroup(const char *root, pid_t pid);

#endif
