/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "survey.h"

#include <string.h>

#include "host.h"
#include "lib/qemu-args.h"
#include "mappings.h"
#include "processes.h"
#include "lib/obstacle.h"
#include "steps.h"

static bool has_qemus_name(const char *name)
{
    return g_str_has_prefix(name, "qemu-system") ||
           g_str_equal(name, "qemu-kvm") || g_str_equal(name, "kvm");
}

static bool looks_like_vmm(const char *root, int pid, const char *file)
{
    g_autofree char *text =
        vhp_procfs_read(root, NULL, "proc/%d/%s", pid, file);

    return text &&
           (vhp_mappings_use_kvm(text) || vhp_mappings_look_like_qemu(text));
}

/* Another user's mappings cannot be read, but the command line can. */
static bool is_vmm(const char *root, int pid, const char *comm,
                   const char *cmdline)
{
    g_autofree char *program = g_path_get_basename(cmdline);

    return has_qemus_name(comm) || has_qemus_name(program) ||
           (looks_like_vmm(root, pid, "maps") &&
            looks_like_vmm(root, pid, "smaps"));
}

static void describe_obstacle(JsonObject *vm, const char *status,
                              const VhpRamUsage *ram)
{
    VhpObstacleWords words = { 0 };
    uint64_t enabled;

    if (vhp_procfs_field(status, "THP_enabled", &enabled) && !enabled &&
        !(ram->hugetlb && ram->hugetlb == ram->resident)) {
        words = (VhpObstacleWords){
            "thp-disabled",
            "transparent huge pages are disabled for its process",
            vhp_step_advice(VHP_STEP_ALLOW_THP_FOR_PROCESS).text,
        };
    } else if (ram->obstacle) {
        words = vhp_obstacle_words(ram->obstacle);
    }
    vhp_json_set_text(vm, "obstacle", words.name);
    vhp_json_set_text(vm, "reason", words.reason);
    vhp_json_set_text(vm, "fix", words.fix);
}

static bool reports_free_pages(const VhpQemuArgs *args)
{
    const VhpQemuOption *device;

    for (guint i = 0; (device = vhp_qemu_next(args, "device", &i));) {
        if (vhp_qemu_is_on(device, "free-page-reporting")) {
            return true;
        }
    }
    return false;
}

static void describe_vm(JsonObject *vm, const char *root, int pid,
                        const char *status, const char *cmdline, size_t size)
{
    g_autofree char *folder = g_strdup_printf("%s/proc/%d", root, pid);
    g_autoptr(VhpQemuArgs) args = vhp_qemu_args_new(cmdline, size, folder);
    g_autofree char *name = vhp_qemu_name(args);
    g_autofree char *smaps = vhp_procfs_read(root, NULL, "proc/%d/smaps", pid);
    g_autofree char *mounts =
        vhp_procfs_read(root, NULL, "proc/%d/mountinfo", pid);
    /* Without smaps, assume QEMU's default. */
    VhpRamUsage ram = {
        .size = VHP_LINK_NONE,
        .resident = VHP_LINK_NONE,
        .huge = VHP_LINK_NONE,
        .hugetlb = VHP_LINK_NONE,
        .mergeable = true,
    };

    if (smaps) {
        ram = vhp_mappings_guest_ram(smaps, mounts ?: "", args);
    }
    vhp_json_set_text(vm, "name", name);
    vhp_json_set_figure(vm, "pid", pid);
    vhp_json_set_text(vm, "carrier",
                      vhp_process_carrier(root, pid, smaps, args) ?:
                          vhp_process_is_attached(root, pid)      ? "attach" :
                                                                    NULL);
    json_object_set_boolean_member(vm, "balloon",
                                   vhp_qemu_has_device(args, "virtio-balloon"));
    json_object_set_boolean_member(vm, "reporting", reports_free_pages(args));
    json_object_set_boolean_member(vm, "mergeable", ram.mergeable);
    json_object_set_boolean_member(vm, "misplaced", ram.misplaced);
    vhp_json_set_figure(vm, "ram_bytes", ram.size);
    vhp_json_set_figure(vm, "resident_bytes", ram.resident);
    vhp_json_set_figure(vm, "host_huge_bytes", ram.huge);
    vhp_json_set_figure(vm, "hugetlb_bytes", ram.hugetlb);
    describe_obstacle(vm, status, &ram);
}

static void survey_process(const char *root, int pid, JsonArray *vms,
                           GHashTable *others)
{
    g_autofree char *path = g_strdup_printf("%s/proc/%d/cmdline", root, pid);
    g_autofree char *comm = vhp_procfs_read(root, NULL, "proc/%d/comm", pid);
    g_autofree char *status =
        vhp_procfs_read(root, NULL, "proc/%d/status", pid);
    g_autofree char *cmdline = NULL;
    gsize size = 0;

    /* With async-teardown, a helper of that name shares QEMU's memory. */
    if (!comm || g_str_has_prefix(comm, "cleanup/") ||
        (status && strstr(status, "\nState:\tZ"))) {
        return;
    }
    g_file_get_contents(path, &cmdline, &size, NULL);
    if (is_vmm(root, pid, comm, cmdline ?: "")) {
        describe_vm(vhp_json_append(vms), root, pid, status, cmdline ?: "",
                    size);
    } else {
        g_hash_table_add(others, g_steal_pointer(&comm));
    }
}

void vhp_survey_processes(const char *root, JsonArray *vms, GHashTable *others)
{
    g_autoptr(GArray) pids = vhp_list_pids(root);

    for (guint i = 0; i < pids->len; i++) {
        survey_process(root, g_array_index(pids, int, i), vms, others);
    }
}
