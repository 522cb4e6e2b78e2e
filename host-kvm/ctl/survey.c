/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "survey.h"

#include <string.h>

#include "host.h"
#include "lib/qemu-args.h"

static uint64_t bytes_in(const char *line, const char *key)
{
    uint64_t kib;

    return vhp_procfs_field(line, key, &kib) ? kib << 10 : 0;
}

/*
 * QEMU marks guest RAM "don't fork" and "huge". Its buffer of translated code
 * is marked too, but is executable.
 */
static bool is_guest_ram(const char *flags)
{
    return (strstr(flags, " dc") || strstr(flags, " hg") ||
            strstr(flags, " ht")) &&
           !strstr(flags, " ex") && !strstr(flags, " io");
}

VhpRamUsage vhp_survey_smaps(const char *smaps)
{
    g_auto(GStrv) lines = g_strsplit(smaps, "\n", -1);
    VhpRamUsage total = { 0 };
    VhpRamUsage one = { 0 };

    for (char **line = lines; *line; line++) {
        one.size += bytes_in(*line, "Size");
        one.resident += bytes_in(*line, "Rss");
        one.huge += bytes_in(*line, "AnonHugePages") +
                    bytes_in(*line, "ShmemPmdMapped") +
                    bytes_in(*line, "FilePmdMapped");
        one.hugetlb += bytes_in(*line, "Shared_Hugetlb") +
                       bytes_in(*line, "Private_Hugetlb");
        if (!g_str_has_prefix(*line, "VmFlags:")) {
            continue;
        }
        if (is_guest_ram(*line)) {
            total.size += one.size;
            total.resident += one.resident + one.hugetlb;
            total.huge += one.huge + one.hugetlb;
            total.hugetlb += one.hugetlb;
        }
        one = (VhpRamUsage){ 0 };
    }
    return total;
}

static void describe_vm(JsonObject *vm, const char *root, int pid)
{
    g_autofree char *path = g_strdup_printf("%s/proc/%d/cmdline", root, pid);
    g_autofree char *cmdline = NULL;
    gsize size = 0;

    g_file_get_contents(path, &cmdline, &size, NULL);

    g_autofree char *name = cmdline ? vhp_qemu_name(cmdline, size) : NULL;
    g_autofree char *smaps = vhp_procfs_read(root, NULL, "proc/%d/smaps", pid);
    VhpRamUsage ram = { VHP_LINK_NONE, VHP_LINK_NONE, VHP_LINK_NONE,
                        VHP_LINK_NONE };

    if (smaps) {
        ram = vhp_survey_smaps(smaps);
    }
    vhp_json_set_text(vm, "name", name);
    vhp_json_set_figure(vm, "pid", pid);
    vhp_json_set_figure(vm, "ram_bytes", ram.size);
    vhp_json_set_figure(vm, "resident_bytes", ram.resident);
    vhp_json_set_figure(vm, "host_huge_bytes", ram.huge);
    vhp_json_set_figure(vm, "hugetlb_bytes", ram.hugetlb);
}

static int compare_pids(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static GArray *list_pids(const char *root)
{
    g_autofree char *proc = g_build_filename(root, "proc", NULL);
    g_autoptr(GDir) dir = g_dir_open(proc, 0, NULL);
    GArray *pids = g_array_new(false, false, sizeof(int));
    const char *entry;
    uint64_t number;

    while (dir && (entry = g_dir_read_name(dir))) {
        if (vhp_parse_number(entry, 1, INT_MAX, &number, NULL)) {
            int pid = (int)number;

            g_array_append_val(pids, pid);
        }
    }
    g_array_sort(pids, compare_pids);
    return pids;
}

void vhp_survey_processes(const char *root, JsonArray *vms, GHashTable *others)
{
    g_autoptr(GArray) pids = list_pids(root);

    for (guint i = 0; i < pids->len; i++) {
        int pid = g_array_index(pids, int, i);
        g_autofree char *comm =
            vhp_procfs_read(root, NULL, "proc/%d/comm", pid);

        if (!comm) {
            continue;
        }
        if (g_str_has_prefix(comm, "qemu-system") ||
            g_str_equal(comm, "qemu-kvm") || g_str_equal(comm, "kvm")) {
            describe_vm(vhp_json_append(vms), root, pid);
        } else {
            g_hash_table_add(others, g_steal_pointer(&comm));
        }
    }
}
