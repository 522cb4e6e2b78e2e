/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/host-state.h"

#include <string.h>
#include <sys/prctl.h>

#include "engine/linux/pages.h"
#include "lib/procfs.h"
#include "policy/arith.h"

#define KSM_FOLDER "sys/kernel/mm/ksm"
#define CGROUP_FOLDER "sys/fs/cgroup"
#define DEFAULT_FRAME_SHIFT 21
#define NODE_FOLDER "sys/devices/system/node"
/* What is left to others: of a cgroup, and at least of the host or a node */
#define MIN_RESERVE_BYTES (64 << 20)
#define RESERVE_DIVISOR 64

static void note_denial(VhpHostReader *reader, const char *folder,
                        const char *name)
{
    g_autofree char *path = g_build_filename(reader->root, folder, name, NULL);

    reader->denials++;
    if (reader->on_denied && !g_quark_try_string(path)) {
        g_quark_from_string(path);
        reader->on_denied(path);
    }
}

static char *read_text(VhpHostReader *reader, const char *folder,
                       const char *name)
{
    g_autoptr(GError) error = NULL;
    char *text = vhp_procfs_read(reader->root, &error, "%s/%s", folder, name);

    if (g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_ACCES)) {
        note_denial(reader, folder, name);
    }
    return text;
}

/* The number after @key in a file, or VHP_LINK_NONE */
static uint64_t read_number(VhpHostReader *reader, const char *folder,
                            const char *name, const char *key)
{
    g_autofree char *text = read_text(reader, folder, name);
    uint64_t number;

    return vhp_procfs_field(text, key, &number) ? number : VHP_LINK_NONE;
}

unsigned vhp_host_frame_shift(VhpHostReader *reader)
{
    uint64_t size = read_number(reader, VHP_THP_FOLDER, "hpage_pmd_size", "");

    return __builtin_popcountll(size) == 1 ? __builtin_ctzll(size) :
                                             DEFAULT_FRAME_SHIFT;
}

bool vhp_host_has_several_nodes(VhpHostReader *reader)
{
    g_autofree char *nodes = read_text(reader, NODE_FOLDER, "possible");

    return g_strcmp0(nodes, "0") != 0;
}

static const char *why_thp_is_off(VhpHostReader *reader)
{
    g_autofree char *size_folder =
        g_strdup_printf(VHP_THP_FOLDER "/hugepages-%lukB",
                        (1UL << vhp_host_frame_shift(reader)) / 1024);
    g_autofree char *setting = read_text(reader, size_folder, "enabled");

    if (!setting || vhp_procfs_chose(setting, "inherit")) {
        g_free(setting);
        setting = read_text(reader, VHP_THP_FOLDER, "enabled");
    }
    if (!setting) {
        return "cannot read /" VHP_THP_FOLDER "/enabled";
    }
    /* MADV_COLLAPSE would go ahead regardless. */
    if (vhp_procfs_chose(setting, "never")) {
        return "transparent huge pages are set to never on the host";
    }
    if (prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1) {
        return "transparent huge pages are disabled for this process";
    }
    return NULL;
}

static const char *why_ksm_is_off(VhpHostReader *reader)
{
    uint64_t run = read_number(reader, KSM_FOLDER, "run", "");

    if (run == VHP_LINK_NONE) {
        return "cannot read /" KSM_FOLDER "/run";
    }
    return run == 1 ? NULL : "KSM is not running";
}

static uint64_t cgroup_room(VhpHostReader *reader, const char *group)
{
    g_autofree char *folder = g_strconcat(CGROUP_FOLDER, group, NULL);
    uint64_t limit = vhp_min(read_number(reader, folder, "memory.max", ""),
                             read_number(reader, folder, "memory.high", ""));
    uint64_t used, cache;

    if (limit == VHP_LINK_NONE) {
        return limit;
    }
    /* Under a limit, an unknown use leaves no room. */
    used = read_number(reader, folder, "memory.current", "");
    cache = read_number(reader, folder, "memory.stat", "inactive_file");
    return vhp_excess(limit,
                      cache == VHP_LINK_NONE ? used : vhp_excess(used, cache));
}

/* The least that our cgroup or any group above it has left */
static uint64_t cgroups_room(VhpHostReader *reader)
{
    g_autofree char *groups = read_text(reader, "proc/self", "cgroup");
    g_autofree char *group = vhp_procfs_cgroup(groups);
    uint64_t room = VHP_LINK_NONE;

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

static uint64_t less_reserve(uint64_t available, uint64_t total)
{
    return vhp_excess(available,
                      vhp_max(total / RESERVE_DIVISOR, MIN_RESERVE_BYTES));
}

static void read_spare_memory(VhpHostReader *reader, VhpHostState *host)
{
    unsigned denials_before = reader->denials;
    g_autofree char *meminfo = read_text(reader, "proc", "meminfo");
    uint64_t available =
        meminfo_bytes(meminfo, "", "MemAvailable", VHP_LINK_NONE);
    uint64_t room = vhp_min(available, cgroups_room(reader));

    /* A limit that we may not read could be close. */
    host->borrowable_bytes =
        reader->denials == denials_before ? less_reserve(room, 0) : 0;
    host->spare_bytes = vhp_min(
        host->borrowable_bytes,
        less_reserve(available, meminfo_bytes(meminfo, "", "MemTotal", 0)));
}

/*
 * Linux has no MemAvailable for a node, so this works one out in the same way.
 */
static uint64_t spare_on_node(VhpHostReader *reader, unsigned node,
                              double watermark_share)
{
    g_autofree char *name = g_strdup_printf("node%u/meminfo", node);
    g_autofree char *prefix = g_strdup_printf("Node %u ", node);
    g_autofree char *text = read_text(reader, NODE_FOLDER, name);
    uint64_t total = meminfo_bytes(text, prefix, "MemTotal", 0);
    uint64_t watermarks = (uint64_t)((double)total * watermark_share);
    uint64_t cache = meminfo_bytes(text, prefix, "Inactive(file)", 0) +
                     meminfo_bytes(text, prefix, "Active(file)", 0);
    uint64_t available = meminfo_bytes(text, prefix, "MemFree", 0) + cache -
                         vhp_min(cache / 2, watermarks);

    return less_reserve(vhp_excess(available, watermarks), total);
}

uint64_t vhp_host_spare_on_nodes(VhpHostReader *reader, uint64_t nodes)
{
    g_autofree char *meminfo = read_text(reader, "proc", "meminfo");
    uint64_t min_kib =
        read_number(reader, "proc/sys/vm", "min_free_kbytes", "");
    /*
     * Each node has its part of vm.min_free_kbytes, and reclaims to 1.5 times
     * that.
     */
    double watermark_share =
        min_kib == VHP_LINK_NONE ?
            0 :
            1.5 * 1024 * (double)min_kib /
                (double)meminfo_bytes(meminfo, "", "MemTotal", UINT64_MAX);
    uint64_t spare = 0;

    if (nodes == UINT64_MAX) {
        return VHP_LINK_NONE;
    }
    for (; nodes; nodes &= nodes - 1) {
        spare += spare_on_node(reader, __builtin_ctzll(nodes), watermark_share);
    }
    return spare;
}

void vhp_host_read_state(VhpHostReader *reader, VhpHostState *host)
{
    uint64_t merged = read_number(reader, "proc/self", "ksm_merging_pages", "");

    host->thp_off = why_thp_is_off(reader);
    host->ksm_off = why_ksm_is_off(reader);
    host->merged_bytes =
        merged == VHP_LINK_NONE ? merged : merged * vhp_page_size();
    host->max_mappings =
        read_number(reader, "proc/sys/vm", "max_map_count", "");
    read_spare_memory(reader, host);
}
