/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What memory the host, its nodes and our cgroups have left */
#ifndef VHP_HOST_MEMORY_H
#define VHP_HOST_MEMORY_H

#include "engine/linux/host-files.h"
#include "engine/policy/inputs.h"

/* The text of the process's cgroup file, or NULL */
char *vhp_host_own_cgroups(VhpHostReader *reader);

/* Sets limits_hidden, memory, cgroup_room, stall_percent and swap's figures. */
void vhp_host_read_memory(VhpHostReader *reader, VhpHostState *host);

/* The memory of @nodes together. Nodes that cannot be read have none. */
VhpSupply vhp_host_read_nodes(VhpHostReader *reader, uint64_t nodes);
bool vhp_host_has_several_nodes(VhpHostReader *reader);

/* How many free blocks of 2^@order pages that node has */
uint64_t vhp_host_free_blocks(VhpHostReader *reader, unsigned node,
                              unsigned order);

#endif
