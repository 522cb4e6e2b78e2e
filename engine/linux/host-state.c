/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/host-state.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "engine/linux/pages.h"
#include "lib/arith.h"
#include "lib/merge-limits.h"

#define KSM_FOLDER "sys/kernel/mm/ksm"
#define CPU_FOLDER "sys/devices/system/cpu"
#define DEFAULT_FRAME_SHIFT 21

unsigned vhp_host_frame_shift(VhpHostReader *reader)
{
    uint64_t size = vhp_host_number(reader, VHP_THP_FOLDER, "hpage_pmd_size");

    return __builtin_popcountll(size) == 1 ? __builtin_ctzll(size) :
                                             DEFAULT_FRAME_SHIFT;
}

static const char *why_thp_is_off(VhpHostReader *reader)
{
    g_autofree char *size_folder =
        g_strdup_printf(VHP_THP_FOLDER "/hugepages-%lukB",
                        (1UL << vhp_host_frame_shift(reader)) / 1024);
    g_autofree char *setting = vhp_host_text(reader, size_folder, "enabled");

    if (reader->holding) {
        g_free(vhp_host_text(reader, VHP_THP_FOLDER, "enabled"));
    }
    if (!setting || vhp_procfs_chose(setting, "inherit")) {
        g_free(setting);
        setting = vhp_host_text(reader, VHP_THP_FOLDER, "enabled");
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
    uint64_t run = vhp_host_number(reader, KSM_FOLDER, "run");

    if (run == VHP_LINK_NONE) {
        return "cannot read /" KSM_FOLDER "/run";
    }
    return run == 1 ? NULL : "KSM is not running";
}

static bool has_run_programs(const char *stat, uint64_t cpu)
{
    g_autofree char *key = g_strdup_printf("cpu%" G_GUINT64_FORMAT, cpu);
    uint64_t user_ticks;

    return !vhp_procfs_field(stat, key, &user_ticks) || user_ticks;
}

/* A CPU that is isolated but has never run a program has none to disturb. */
static bool has_isolated_cpus(VhpHostReader *reader)
{
    g_autofree char *tickless = vhp_host_text(reader, CPU_FOLDER, "nohz_full");
    g_autofree char *at_boot = vhp_host_text(reader, CPU_FOLDER, "isolated");
    g_autofree char *by_cpuset =
        vhp_host_optional_text(reader, "sys/fs/cgroup", "cpuset.cpus.isolated");
    g_autofree char *list = g_strjoin(",", at_boot ?: "", by_cpuset, NULL);
    g_autofree char *stat = NULL;

    /* If no CPU is tickless, nohz_full says "(null)". */
    if (tickless && g_ascii_isdigit(*tickless)) {
        return true;
    }
    for (char *at = list; (at = strpbrk(at, "0123456789"));) {
        uint64_t cpu = g_ascii_strtoull(at, &at, 10);
        uint64_t last = *at == '-' ? g_ascii_strtoull(at + 1, &at, 10) : cpu;

        stat = stat ?: vhp_host_text(reader, "proc", "stat");
        for (; cpu <= last; cpu++) {
            if (has_run_programs(stat, cpu)) {
                return true;
            }
        }
    }
    return false;
}

static uint64_t max_mappings(VhpHostReader *reader)
{
    struct utsname system;

    uname(&system);
    return vhp_min(vhp_host_number(reader, "proc/sys/vm", "max_map_count"),
                   vhp_merge_mappings_bearable(system.release));
}

static bool is_thp_disabled(VhpHostReader *reader)
{
    g_autofree char *status = NULL;
    uint64_t enabled;

    if (!reader->process) {
        return prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1;
    }
    status = vhp_host_text(reader, reader->process, "status");
    return vhp_procfs_field(status, "THP_enabled", &enabled) && !enabled;
}

void vhp_host_read_state(VhpHostReader *reader, VhpHostState *host)
{
    uint64_t merged =
        vhp_host_number(reader, vhp_host_process(reader), "ksm_merging_pages");
    g_autofree char *shmem =
        vhp_host_text(reader, VHP_THP_FOLDER, "shmem_enabled");
    g_autofree char *defrag = vhp_host_text(reader, VHP_THP_FOLDER, "defrag");
    uint64_t max_ptes_none =
        vhp_host_number(reader, VHP_THP_FOLDER, "khugepaged/max_ptes_none");

    host->max_ptes_none = max_ptes_none == VHP_LINK_NONE ? 0 : max_ptes_none;
    host->shmem_denied = vhp_procfs_chose(shmem, "deny");
    host->thp_disabled = is_thp_disabled(reader);
    host->thp_off = host->thp_disabled ?
                        "transparent huge pages are disabled for this process" :
                        why_thp_is_off(reader);
    host->ksm_off = why_ksm_is_off(reader);
    host->merged_bytes =
        merged == VHP_LINK_NONE ? merged : merged * vhp_page_size();
    host->max_mappings = max_mappings(reader);
    host->may_defrag = defrag && !vhp_procfs_chose(defrag, "never");
    host->has_isolated_cpus = has_isolated_cpus(reader);
    vhp_host_read_memory(reader, host);
}

static char *read_sign_file(void *reader, const char *folder, const char *name)
{
    return vhp_host_optional_text(reader, folder, name);
}

VhpSigns vhp_host_read_signs(VhpHostReader *reader)
{
    return (VhpSigns){
        vhp_signs_read_host(read_sign_file, reader),
        vhp_signs_read_resident(read_sign_file, reader,
                                vhp_host_process(reader)),
    };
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
        vhp_host_read_nodes(reader, UINT64_MAX);
    }
    vhp_host_free_blocks(reader, 0, 0);
    vhp_host_read_signs(reader);
    groups = vhp_host_own_cgroups(reader);
    reader->held_cgroup = vhp_procfs_cgroup(groups);
    reader->holding = false;
}

void vhp_host_release_files(VhpHostReader *reader)
{
    g_clear_pointer(&reader->held, g_hash_table_unref);
    g_clear_pointer(&reader->held_cgroup, g_free);
}
