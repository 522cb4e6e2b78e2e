/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/host-memory.h"

#include <string.h>

#include "lib/arith.h"

#define CGROUP_FOLDER "sys/fs/cgroup"
#define NODE_FOLDER "sys/devices/system/node"

static uint64_t cgroup_room(VhpHostReader *reader, const char *group)
{
    g_autofree char *folder = g_strconcat(CGROUP_FOLDER, group, NULL);
    uint64_t limit = vhp_min(vhp_host_number(reader, folder, "memory.max"),
                             vhp_host_number(reader, folder, "memory.high"));
    g_autofree char *stat = NULL;
    uint64_t used, cache = 0;

    /* A limit may be set later. */
    if (limit == VHP_LINK_NONE && !reader->holding) {
        return limit;
    }
    /* Under a limit, an unknown use leaves no room. */
    used = vhp_host_number(reader, folder, "memory.current");
    stat = vhp_host_optional_text(reader, folder, "memory.stat");
    vhp_procfs_field(stat, "inactive_file", &cache);
    return vhp_excess(limit, vhp_excess(used, cache));
}

/*
 * Incus's AppArmor profile denies the process's file, and no rule can lift a
 * denial. But an operator can allow the thread's file.
 */
char *vhp_host_own_cgroups(VhpHostReader *reader)
{
    unsigned denials_before = reader->denials;
    char *text = vhp_host_text(reader, vhp_host_process(reader), "cgroup");

    if (!text && !reader->process) {
        text = vhp_host_text(reader, "proc/thread-self", "cgroup");
    }
    if (text) {
        reader->denials = denials_before;
    }
    return text;
}

/* The least that our cgroup or any group above it has left */
static uint64_t cgroups_room(VhpHostReader *reader)
{
    g_autofree char *groups = vhp_host_own_cgroups(reader);
    g_autofree char *group = vhp_procfs_cgroup(groups);
    uint64_t room = VHP_LINK_NONE;

    /* In another root, only the files of our first cgroup can be read. */
    if (reader->held_cgroup && g_strcmp0(group, reader->held_cgroup) != 0 &&
        vhp_host_root_has_changed(reader)) {
        reader->denials++;
    }
    for (char *end = group ? strchr(group, '\0') : NULL; end;
         end = strrchr(group, '/')) {
        *end = '\0';
        room = vhp_min(room, cgroup_room(reader, group));
    }
    return room;
}

/* A figure of a meminfo file, whose lines start with @prefix; or @fallback */
static uint64_t meminfo_bytes(const char *text, const char *prefix,
                              const char *name, uint64_t fallback)
{
    g_autofree char *key = g_strconcat(prefix, name, NULL);
    uint64_t kib;

    return vhp_procfs_field(text, key, &kib) ? kib * 1024 : fallback;
}

/* A line of a kstat has a name, the number of a type, and a value. */
static bool kstat_value(const char *text, const char *name, uint64_t *value)
{
    g_autofree char *key = g_strdup_printf("\n%s ", name);
    char *rest = strstr(text, key);

    if (rest) {
        g_ascii_strtoull(rest + strlen(key), &rest, 10);
        *value = g_ascii_strtoull(rest, NULL, 10);
    }
    return rest;
}

/* ZFS gives its cache back under pressure, but MemAvailable leaves it out. */
static uint64_t shrinkable_arc_bytes(VhpHostReader *reader)
{
    g_autofree char *text =
        vhp_host_optional_text(reader, "proc/spl/kstat/zfs", "arcstats");
    uint64_t size, least;

    return text && kstat_value(text, "size", &size) &&
                   kstat_value(text, "c_min", &least) ?
               vhp_excess(size, least) :
               0;
}

static uint8_t stall_percent(VhpHostReader *reader)
{
    g_autofree char *text =
        vhp_host_optional_text(reader, "proc/pressure", "memory");
    const char *key = "some avg10=";

    return text && g_str_has_prefix(text, key) ?
               g_ascii_strtoull(text + strlen(key), NULL, 10) :
               0;
}

void vhp_host_read_memory(VhpHostReader *reader, VhpHostState *host)
{
    unsigned denials_before = reader->denials;
    g_autofree char *meminfo = vhp_host_text(reader, "proc", "meminfo");

    host->memory = (VhpSupply){
        .total = meminfo_bytes(meminfo, "", "MemTotal", 0),
        .available = meminfo_bytes(meminfo, "", "MemAvailable", 0) +
                     shrinkable_arc_bytes(reader),
    };
    host->swap_free = meminfo_bytes(meminfo, "", "SwapFree", 0);
    host->swap_cached = meminfo_bytes(meminfo, "", "SwapCached", 0);
    host->cgroup_room = cgroups_room(reader);
    host->stall_percent = stall_percent(reader);
    /* A limit that we may not read could be close. */
    host->limits_hidden = !meminfo || reader->denials != denials_before;
}

bool vhp_host_has_several_nodes(VhpHostReader *reader)
{
    g_autofree char *nodes = vhp_host_text(reader, NODE_FOLDER, "possible");

    return g_strcmp0(nodes, "0") != 0;
}

/*
 * Linux has no MemAvailable for a node, so this works one out in the same way.
 */
static void add_node(VhpSupply *supply, VhpHostReader *reader, unsigned node,
                     double watermark_share)
{
    g_autofree char *name = g_strdup_printf("node%u/meminfo", node);
    g_autofree char *prefix = g_strdup_printf("Node %u ", node);
    g_autofree char *text = vhp_host_text(reader, NODE_FOLDER, name);
    uint64_t total = meminfo_bytes(text, prefix, "MemTotal", 0);
    uint64_t watermarks = (uint64_t)((double)total * watermark_share);
    uint64_t cache = meminfo_bytes(text, prefix, "Inactive(file)", 0) +
                     meminfo_bytes(text, prefix, "Active(file)", 0);
    uint64_t available = meminfo_bytes(text, prefix, "MemFree", 0) + cache -
                         vhp_min(cache / 2, watermarks);

    supply->total += total;
    supply->available += vhp_excess(available, watermarks);
}

VhpSupply vhp_host_read_nodes(VhpHostReader *reader, uint64_t nodes)
{
    g_autofree char *meminfo = vhp_host_text(reader, "proc", "meminfo");
    uint64_t min_kib =
        vhp_host_number(reader, "proc/sys/vm", "min_free_kbytes");
    /*
     * Each node has its part of vm.min_free_kbytes, and reclaims to 1.5 times
     * that.
     */
    double watermark_share =
        min_kib == VHP_LINK_NONE ?
            0 :
            1.5 * 1024 * (double)min_kib /
                (double)meminfo_bytes(meminfo, "", "MemTotal", UINT64_MAX);
    VhpSupply supply = { 0 };

    for (; nodes; nodes &= nodes - 1) {
        add_node(&supply, reader, __builtin_ctzll(nodes), watermark_share);
    }
    supply.total = supply.total ?: 1;
    return supply;
}

typedef struct BlockSearch {
    unsigned node;
    unsigned order;
    uint64_t found;
} BlockSearch;

static void count_blocks(void *opaque, uint64_t node, const char *zone,
                         unsigned order, uint64_t blocks)
{
    BlockSearch *search = opaque;

    /* The kernel keeps this tiny zone from ordinary allocations. */
    if (node == search->node && order >= search->order &&
        !g_str_equal(zone, "DMA")) {
        search->found += blocks << (order - search->order);
    }
}

uint64_t vhp_host_free_blocks(VhpHostReader *reader, unsigned node,
                              unsigned order)
{
    g_autofree char *text = vhp_host_text(reader, "proc", "buddyinfo");
    BlockSearch search = { node, order, 0 };

    vhp_procfs_free_blocks(text, count_blocks, &search);
    return search.found;
}
