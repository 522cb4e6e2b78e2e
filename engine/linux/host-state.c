/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/host-state.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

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

/* None of the files is as long. */
#define MAX_FILE_BYTES 16384

static void note_denial(VhpHostReader *reader, const char *path)
{
    reader->denials++;
    if (reader->on_denied && !g_quark_try_string(path)) {
        g_quark_from_string(path);
        reader->on_denied(path);
    }
}

static void hold_file(VhpHostReader *reader, const char *path)
{
    int fd = g_hash_table_contains(reader->held, path) ?
                 -1 :
                 open(path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0) {
        g_hash_table_insert(reader->held, g_strdup(path), GINT_TO_POINTER(fd));
    }
}

/* Linux writes such a file anew for each read from its start. */
static char *read_held_file(VhpHostReader *reader, const char *path)
{
    char text[MAX_FILE_BYTES];
    ssize_t size = -1;
    void *fd;

    if (reader->held &&
        g_hash_table_lookup_extended(reader->held, path, NULL, &fd)) {
        size = pread(GPOINTER_TO_INT(fd), text, sizeof(text), 0);
    }
    return size < 0 ? NULL : g_strstrip(g_strndup(text, size));
}

static bool root_has_changed(const VhpHostReader *reader)
{
    g_autofree char *proc = g_build_filename(reader->root, "proc/self", NULL);

    return reader->held && !g_file_test(proc, G_FILE_TEST_EXISTS);
}

static char *read_text(VhpHostReader *reader, const char *folder,
                       const char *name)
{
    g_autofree char *path = g_build_filename(reader->root, folder, name, NULL);
    g_autoptr(GError) error = NULL;
    char *text = vhp_procfs_read(reader->root, &error, "%s/%s", folder, name);

    if (text && reader->holding) {
        hold_file(reader, path);
    }
    if (g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_ACCES) &&
        !root_has_changed(reader)) {
        note_denial(reader, path);
    } else if (!text) {
        text = read_held_file(reader, path);
    }
    return text;
}

/* For a file that can only show more memory to be spare, if it is allowed */
static char *read_optional_text(VhpHostReader *reader, const char *folder,
                                const char *name)
{
    VhpHostReader quiet = *reader;

    quiet.on_denied = NULL;
    return read_text(&quiet, folder, name);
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

    if (reader->holding) {
        g_free(read_text(reader, VHP_THP_FOLDER, "enabled"));
    }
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
    g_autofree char *stat = NULL;
    uint64_t used, cache = 0;

    /* A limit may be set later. */
    if (limit == VHP_LINK_NONE && !reader->holding) {
        return limit;
    }
    /* Under a limit, an unknown use leaves no room. */
    used = read_number(reader, folder, "memory.current", "");
    stat = read_optional_text(reader, folder, "memory.stat");
    vhp_procfs_field(stat, "inactive_file", &cache);
    return vhp_excess(limit, vhp_excess(used, cache));
}

/*
 * Incus's AppArmor profile denies the process's file, and no rule can lift a
 * denial. But an operator can allow the thread's file.
 */
static char *read_own_cgroups(VhpHostReader *reader)
{
    unsigned denials_before = reader->denials;
    char *text = read_text(reader, "proc/self", "cgroup") ?:
                     read_text(reader, "proc/thread-self", "cgroup");

    if (text) {
        reader->denials = denials_before;
    }
    return text;
}

/* The least that our cgroup or any group above it has left */
static uint64_t cgroups_room(VhpHostReader *reader)
{
    g_autofree char *groups = read_own_cgroups(reader);
    g_autofree char *group = vhp_procfs_cgroup(groups);
    uint64_t room = VHP_LINK_NONE;

    /* In another root, only the files of our first cgroup can be read. */
    if (reader->held_cgroup && g_strcmp0(group, reader->held_cgroup) != 0 &&
        root_has_changed(reader)) {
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

static uint64_t less_reserve(uint64_t available, uint64_t total)
{
    return vhp_excess(available,
                      vhp_max(total / RESERVE_DIVISOR, MIN_RESERVE_BYTES));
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
        read_optional_text(reader, "proc/spl/kstat/zfs", "arcstats");
    uint64_t size, least;

    return text && kstat_value(text, "size", &size) &&
                   kstat_value(text, "c_min", &least) ?
               vhp_excess(size, least) :
               0;
}

static void read_spare_memory(VhpHostReader *reader, VhpHostState *host)
{
    unsigned denials_before = reader->denials;
    g_autofree char *meminfo = read_text(reader, "proc", "meminfo");
    uint64_t available =
        meminfo_bytes(meminfo, "", "MemAvailable", VHP_LINK_NONE);
    uint64_t in_cgroups = cgroups_room(reader), on_host, room;

    if (available != VHP_LINK_NONE) {
        available += shrinkable_arc_bytes(reader);
    }
    room = vhp_min(available, in_cgroups);
    on_host =
        less_reserve(available, meminfo_bytes(meminfo, "", "MemTotal", 0));

    /* A limit that we may not read could be close. */
    host->limits_hidden = reader->denials != denials_before;
    host->borrowable_bytes = host->limits_hidden ? 0 : less_reserve(room, 0);
    host->spare_bytes = vhp_min(host->borrowable_bytes, on_host);
    host->cgroup_binds = less_reserve(in_cgroups, 0) < on_host;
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
    g_autofree char *shmem = read_text(reader, VHP_THP_FOLDER, "shmem_enabled");
    uint64_t max_ptes_none =
        read_number(reader, VHP_THP_FOLDER, "khugepaged/max_ptes_none", "");

    host->max_ptes_none = max_ptes_none == VHP_LINK_NONE ? 0 : max_ptes_none;
    host->shmem_denied = vhp_procfs_chose(shmem, "deny");
    host->thp_disabled = prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1;
    host->thp_off = host->thp_disabled ?
                        "transparent huge pages are disabled for this process" :
                        why_thp_is_off(reader);
    host->ksm_off = why_ksm_is_off(reader);
    host->merged_bytes =
        merged == VHP_LINK_NONE ? merged : merged * vhp_page_size();
    host->max_mappings =
        read_number(reader, "proc/sys/vm", "max_map_count", "");
    read_spare_memory(reader, host);
}

static void close_file(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

void vhp_host_hold_files(VhpHostReader *reader)
{
    g_autofree char *groups = NULL;
    VhpHostState host;

    reader->held =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_file);
    reader->holding = true;
    vhp_host_read_state(reader, &host);
    if (vhp_host_has_several_nodes(reader)) {
        vhp_host_spare_on_nodes(reader, UINT64_MAX >> 1);
    }
    groups = read_own_cgroups(reader);
    reader->held_cgroup = vhp_procfs_cgroup(groups);
    reader->holding = false;
}

void vhp_host_release_files(VhpHostReader *reader)
{
    g_clear_pointer(&reader->held, g_hash_table_unref);
    g_clear_pointer(&reader->held_cgroup, g_free);
}
