/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "check-overcommit.h"

#include "host.h"
#include "kernel-features.h"
#include "lib/merge-limits.h"

#define USUAL_MAPPINGS 1048576
/* Above this, khugepaged refills frames that are mostly in the balloon. */
#define MAX_PTES_NONE 256

/* Returns zero if the file cannot be read. */
static uint64_t read_number(const VhpExam *exam, const char *name)
{
    g_autofree char *text = vhp_procfs_read(exam->root, NULL, "%s", name);
    uint64_t number;

    return vhp_procfs_field(text, "", &number) ? number : 0;
}

static bool runs(const VhpExam *exam, const char *program)
{
    return g_hash_table_contains(exam->programs, program);
}

static bool ksm_runs(const VhpExam *exam)
{
    return read_number(exam, "sys/kernel/mm/ksm/run") == 1;
}

static bool ksm_may_run(const VhpExam *exam)
{
    return ksm_runs(exam) || runs(exam, "ksmtuned");
}

/* No engine would repair this VM's huge pages after a split. */
static bool is_unmanaged(const VhpExam *exam, JsonObject *vm)
{
    return !vhp_json_text(vm, "carrier") && !vhp_json_text(vm, "obstacle") &&
           !vhp_vm_is_on_hugetlbfs(vm);
}

static bool is_exposed_to_ksm(const VhpExam *exam, JsonObject *vm)
{
    return is_unmanaged(exam, vm) && vhp_json_flag(vm, "mergeable") &&
           !vhp_vm_is_on_shmem(exam, vm);
}

/* Warns that @cause splits huge pages, if any VM has no engine to mend them. */
static void note_splitter(VhpExam *exam, const char *cause,
                          VhpVmFilter *suffers)
{
    g_autoptr(GPtrArray) vms = vhp_exam_select(exam, suffers);

    if (vms->len) {
        vhp_exam_note_vms(
            exam, VHP_WARN, vhp_fix(VHP_FIX_USE_LAUNCHER), vms,
            "%s, which can split hot huge pages of VMs without the launcher or the device",
            cause);
    } else {
        vhp_exam_note(
            exam, VHP_PASS, VHP_NO_FIX,
            "%s, and no VM that it affects lacks the launcher or the device",
            cause);
    }
}

void vhp_check_ksm(VhpExam *exam)
{
    if (ksm_runs(exam)) {
        note_splitter(exam, "KSM runs", is_exposed_to_ksm);
    } else {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      read_number(exam, "sys/kernel/mm/ksm/pages_shared") ?
                          "KSM is stopped, and some pages are still merged" :
                          "KSM does not run");
    }
}

/* Whether KSM would split hot memory if the observer did not work */
static bool needs_observer(const VhpExam *exam, const GPtrArray *vms)
{
    bool may_run = ksm_may_run(exam);

    for (guint i = 0; i < vms->len; i++) {
        JsonObject *vm = vms->pdata[i];

        if (vhp_json_figure(vm, "lacks_heat") == 1 ||
            (may_run && !g_strcmp0(vhp_json_text(vm, "merge"), "cold") &&
             g_strcmp0(vhp_json_text(vm, "state"), "static") != 0 &&
             g_strcmp0(vhp_json_text(vm, "heat_source"), "guest") != 0)) {
            return true;
        }
    }
    /* The VMs that are yet to start will need it. */
    return may_run && !vms->len;
}

/* If the observer cannot be mended, only the guests can supply heat. */
static VhpAdvice fix_for_heat(JsonObject *status, const GPtrArray *vms)
{
    VhpAdvice fix = { vhp_json_text(status, "observer_fix_id"),
                      vhp_json_text(status, "observer_fix") };
    VhpStep step = VHP_STEP_NONE;

    for (guint i = 0; i < vms->len && step != VHP_STEP_ADD_PORT; i++) {
        JsonObject *vm = vms->pdata[i];
        bool launched = !g_strcmp0(vhp_json_text(vm, "carrier"), "launcher");

        if (!vhp_json_flag(vm, "driver")) {
            step = launched && !vhp_json_flag(vm, "port") ?
                       VHP_STEP_ADD_PORT :
                       VHP_STEP_INSTALL_DRIVER;
        }
    }
    return fix.text ? fix : vhp_step_advice(step);
}

static void check_heat_without_daemon(VhpExam *exam)
{
    if (!ksm_may_run(exam)) {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      "without KSM and the daemon, no VM needs heat");
    } else if (exam->daemon_denied) {
        vhp_exam_note(exam, VHP_UNKNOWN, VHP_NO_FIX,
                      "only the daemon knows whether heat is observed");
    } else {
        vhp_exam_note(
            exam, VHP_WARN, vhp_fix(VHP_FIX_START_DAEMON),
            "heat is not observed without the daemon, so KSM splits hot huge pages of guests without the driver");
    }
}

void vhp_check_heat(VhpExam *exam)
{
    if (!exam->status) {
        check_heat_without_daemon(exam);
        return;
    }

    g_autoptr(GPtrArray) vms = vhp_json_objects(exam->status, "vms");
    VhpTrackers has = vhp_kernel_trackers(exam->root);
    const char *cause = vhp_json_text(exam->status, "observer_obstacle");
    VhpAdvice fix = fix_for_heat(exam->status, vms);

    /* The daemon learns of this only once a VM needs the observer. */
    if (!cause && has.damon_holder && !has.idle_pages) {
        cause = "DAMON_STAT, DAMON_RECLAIM or DAMON_LRU_SORT is using DAMON";
        fix = vhp_step_advice(VHP_STEP_FREE_DAMON);
    }
    if (!cause) {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      "heat can be observed with %s",
                      has.idle_pages ? "idle page tracking" : "DAMON");
    } else if (needs_observer(exam, vms)) {
        vhp_exam_note(exam, VHP_WARN, fix,
                      "KSM splits hot huge pages of guests without the driver, "
                      "because heat is not observed: %s",
                      cause);
    } else if (vhp_json_text(exam->status, "observer_error")) {
        vhp_exam_note(exam, VHP_WARN, fix, "heat is not observed: %s", cause);
    } else {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      "no VM needs the observer, which would not work: %s",
                      cause);
    }
}

static bool has_several_nodes(const VhpExam *exam)
{
    VhpHostMemory memory;

    vhp_host_memory(exam->root, &memory, NULL);
    return __builtin_popcountll(memory.nodes) > 1;
}

void vhp_check_tuners(VhpExam *exam)
{
    guint before = json_array_get_length(exam->findings);

    if (runs(exam, "ksmtuned")) {
        note_splitter(exam, "ksmtuned runs and starts KSM when memory is short",
                      is_exposed_to_ksm);
    }
    if (runs(exam, "tuned") && vhp_kernel_thp_step(exam->root)) {
        vhp_exam_note(
            exam, VHP_WARN, VHP_NO_FIX,
            "tuned runs, and its profile may be what turns transparent huge pages off");
    }
    if (runs(exam, "numad") && has_several_nodes(exam)) {
        note_splitter(exam, "numad runs and moves VMs between nodes",
                      is_unmanaged);
    }
    if (json_array_get_length(exam->findings) == before) {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      "none of ksmtuned, tuned and numad is in the way");
    }
}

static bool has_refillable_balloon(const VhpExam *exam, JsonObject *vm)
{
    return vhp_json_flag(vm, "balloon") && !vhp_json_text(vm, "obstacle") &&
           !vhp_vm_is_on_hugetlbfs(vm);
}

/* The engine never refills a balloon's holes, but it cannot stop khugepaged. */
void vhp_check_balloon(VhpExam *exam)
{
    g_autoptr(GPtrArray) vms = vhp_exam_select(exam, has_refillable_balloon);
    uint64_t pages =
        read_number(exam, VHP_THP_FOLDER "/khugepaged/max_ptes_none");

    if (!vms->len) {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      "no VM has a balloon that khugepaged could refill");
    } else if (pages <= MAX_PTES_NONE) {
        vhp_exam_note(
            exam, VHP_PASS, VHP_NO_FIX,
            "khugepaged refills at most %u pages of a ballooned frame",
            (unsigned)pages);
    } else {
        vhp_exam_note_vms(
            exam, VHP_WARN, vhp_fix(VHP_FIX_MAX_PTES_NONE), vms,
            "khugepaged refills up to %u of a frame's 512 pages, so ballooned VMs grow again, as they do on stock QEMU",
            (unsigned)pages);
    }
}

static uint64_t largest_managed_vm(const VhpExam *exam)
{
    uint64_t largest = 0;

    for (guint i = 0; i < exam->vms->len; i++) {
        JsonObject *vm = exam->vms->pdata[i];
        uint64_t bytes = vhp_json_figure(vm, "ram_bytes");

        if (vhp_json_text(vm, "carrier") && bytes != VHP_LINK_NONE) {
            largest = MAX(largest, bytes);
        }
    }
    return largest;
}

/* Each range of cold memory that KSM sees costs its QEMU two mappings. */
void vhp_check_mappings(VhpExam *exam)
{
    uint64_t limit = read_number(exam, "proc/sys/vm/max_map_count");
    uint64_t largest = largest_managed_vm(exam);
    g_autofree char *release =
        vhp_procfs_read(exam->root, NULL, "proc/sys/kernel/osrelease");
    uint64_t bearable = vhp_merge_mappings_bearable(release ?: "");
    uint64_t needed = vhp_merge_ranges_needed(largest / VHP_FRAME_BYTES);
    uint64_t enough = USUAL_MAPPINGS;
    VhpAdvice fix = vhp_fix(VHP_FIX_MAX_MAP_COUNT);

    if (!limit) {
        vhp_exam_note(exam, VHP_UNKNOWN, VHP_NO_FIX,
                      "vm.max_map_count cannot be read");
        return;
    }
    /* Beyond what the kernel can bear, a higher limit would not help. */
    if (bearable != VHP_LINK_NONE) {
        needed = MIN(needed, vhp_merge_ranges_allowed(bearable));
    }
    if (!largest || !ksm_may_run(exam) ||
        vhp_merge_ranges_allowed(limit) >= needed) {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      "vm.max_map_count is %" G_GUINT64_FORMAT, limit);
        return;
    }
    while (vhp_merge_ranges_allowed(enough) < needed) {
        enough *= 2;
    }

    g_autofree char *size = vhp_format_bytes(largest);
    g_autofree char *command =
        g_strdup_printf("%s%" G_GUINT64_FORMAT, fix.text, enough);

    vhp_exam_note(exam, VHP_WARN, (VhpAdvice){ fix.id, command },
                  "vm.max_map_count is %" G_GUINT64_FORMAT
                  ", so KSM may see only a part of the cold memory of a %s VM",
                  limit, size);
}
