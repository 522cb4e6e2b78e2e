/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "checks.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "client.h"
#include "host.h"
#include "policy/host/merge-ranges.h"
#include "survey.h"

#define THP VHP_THP_FOLDER "/"
#define THP_2M THP "hugepages-2048kB/"
#define WELL_BACKED_PERCENT 90
#define USUAL_MAPPINGS 1048576

typedef struct Exam {
    const char *root;
    JsonArray *checks;
    const char *check; /* the name of the one in progress */
} Exam;

/* @fix is NULL if there is nothing to do. */
G_GNUC_PRINTF(4, 5)
static void note(Exam *exam, const char *result, const char *fix,
                 const char *format, ...)
{
    JsonObject *check = vhp_json_append(exam->checks);
    va_list args;

    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *finding = vhp_text_clean(raw, SIZE_MAX);

    vhp_json_set_text(check, "check", exam->check);
    vhp_json_set_text(check, "result", result);
    vhp_json_set_text(check, "finding", finding);
    vhp_json_set_text(check, "fix", fix);
}

static bool exists(const Exam *exam, const char *name)
{
    g_autofree char *path = g_build_filename(exam->root, name, NULL);

    return g_file_test(path, G_FILE_TEST_EXISTS);
}

static char *choice(const Exam *exam, const char *name)
{
    g_autofree char *text = vhp_procfs_read(exam->root, NULL, "%s", name);

    return vhp_procfs_choice(text);
}

/* Vendors backport features, so the version number says little. */
static void check_kernel(Exam *exam)
{
    g_autofree char *release =
        vhp_procfs_read(exam->root, NULL, "proc/sys/kernel/osrelease");
    g_autofree char *path =
        g_build_filename(exam->root, "proc/self/pagemap", NULL);
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0) {
        note(exam, "unknown", NULL, "/proc/self/pagemap cannot be opened: %s",
             g_strerror(errno));
        return;
    }
    if (vhp_procfs_can_scan(fd)) {
        note(exam, "pass", NULL, "Linux %s has PAGEMAP_SCAN",
             release ?: "here");
    } else {
        note(exam, "fail",
             "boot Linux 6.7 or later, or one with that backported",
             "Linux %s lacks PAGEMAP_SCAN", release ?: "here");
    }
    close(fd);
}

/* Newer kernels have a setting for each size, which beats the general one. */
static char *thp_mode(const Exam *exam, const char *setting, bool *inherits)
{
    g_autofree char *sized = g_strconcat(THP_2M, setting, NULL);
    g_autofree char *general = g_strconcat(THP, setting, NULL);
    g_autofree char *own = choice(exam, sized);

    *inherits = !own || g_str_equal(own, "inherit");
    return *inherits ? choice(exam, general) : g_steal_pointer(&own);
}

static void check_thp(Exam *exam)
{
    bool inherits;
    g_autofree char *mode = thp_mode(exam, "enabled", &inherits);
    g_autofree char *size =
        vhp_procfs_read(exam->root, NULL, THP "hpage_pmd_size");

    if (!mode) {
        note(exam, "fail", "boot a kernel with CONFIG_TRANSPARENT_HUGEPAGE",
             "the kernel has no transparent huge pages");
    } else if (g_str_equal(mode, "never")) {
        note(exam, "fail",
             inherits ? "echo madvise > /" THP "enabled" :
                        "echo inherit > /" THP_2M "enabled",
             "transparent huge pages are off");
    } else if (size && g_ascii_strtoull(size, NULL, 10) != VHP_FRAME_BYTES) {
        note(exam, "fail", "boot a kernel with 4 KiB base pages",
             "huge pages have %s bytes, not 2 MiB", size);
    } else {
        note(exam, "pass", NULL, "transparent huge pages: %s", mode);
    }
}

static void check_shmem(Exam *exam)
{
    bool inherits;
    g_autofree char *mode = thp_mode(exam, "shmem_enabled", &inherits);

    if (!mode) {
        note(exam, "unknown", NULL, "no setting for huge shared memory");
    } else if (g_str_equal(mode, "never") || g_str_equal(mode, "deny")) {
        note(exam, "warn",
             inherits ? "echo advise > /" THP "shmem_enabled" :
                        "echo advise > /" THP_2M "shmem_enabled",
             "VMs on memfd or shared memory fault in no huge pages (%s)", mode);
    } else {
        note(exam, "pass", NULL, "huge pages for shared memory: %s", mode);
    }
}

static void check_fragmentation(Exam *exam)
{
    g_autoptr(GError) error = NULL;
    VhpHostMemory memory;

    if (!vhp_host_memory(exam->root, &memory, &error)) {
        note(exam, "unknown", NULL, "%s", error->message);
    }
    for (unsigned node = 0; node < VHP_LINK_MAX_NODES; node++) {
        if (!(memory.nodes & VHP_NODE_BIT(node))) {
            continue;
        }

        unsigned fmfi = vhp_fmfi_permille(&memory.free[node]);
        bool high = fmfi > VHP_DEFAULT_FMFI_PERCENT * 10;
        g_autofree char *size = vhp_format_bytes(
            vhp_free_frames(&memory.free[node]) << VHP_FRAME_SHIFT);

        note(exam, high ? "warn" : "pass",
             high ? "enable [compaction] in virtio-hugepaged.conf" : NULL,
             "node %u has %s free as huge pages (FMFI %.2f)", node, size,
             fmfi / 1000.0);
    }
}

static void check_ksm(Exam *exam)
{
    g_autofree char *run =
        vhp_procfs_read(exam->root, NULL, "sys/kernel/mm/ksm/run");

    if (!g_strcmp0(run, "1")) {
        note(exam, "warn", "give each VM the device, with merge=cold",
             "KSM runs, and splits hot huge pages of VMs without the device");
    } else {
        note(exam, "pass", NULL, "KSM does not run");
    }
}

static void check_kvm(Exam *exam)
{
    g_autofree char *ept = vhp_procfs_read(
        exam->root, NULL, "sys/module/kvm_intel/parameters/ept");
    g_autofree char *npt =
        vhp_procfs_read(exam->root, NULL, "sys/module/kvm_amd/parameters/npt");
    const char *nested = ept ? ept : npt;

    if (!exists(exam, "dev/kvm")) {
        note(exam, "warn", "load kvm_intel or kvm_amd",
             "there is no /dev/kvm, and emulated VMs gain little");
    } else if (nested && strchr("N0", *nested)) {
        note(exam, "warn", "load kvm_intel with ept=1, or kvm_amd with npt=1",
             "nested paging is off");
    } else {
        note(exam, "pass", NULL, "KVM is there");
    }
}

static void check_nx(Exam *exam)
{
    g_autofree char *nx = vhp_procfs_read(
        exam->root, NULL, "sys/module/kvm/parameters/nx_huge_pages");

    if (!g_strcmp0(nx, "Y")) {
        note(exam, "warn",
             "only if every guest is trusted: boot with kvm.nx_huge_pages=off",
             "the NX mitigation maps huge pages that hold code at 4 KiB");
    } else if (!g_strcmp0(nx, "N") || !g_strcmp0(nx, "never")) {
        note(exam, "pass", NULL, "the NX mitigation is off");
    } else {
        note(exam, "unknown", NULL,
             "KVM does not say whether the NX mitigation is on");
    }
}

static void check_heat(Exam *exam)
{
    if (exists(exam, "sys/kernel/mm/page_idle/bitmap")) {
        note(exam, "pass", NULL, "the kernel has idle page tracking");
    } else if (exists(exam, "sys/kernel/mm/damon/admin")) {
        note(exam, "pass", NULL, "the kernel has DAMON");
    } else {
        note(
            exam, "warn", "install the guest driver in each VM",
            "with neither DAMON nor idle page tracking, only guests know heat");
    }
}

static void check_tuners(Exam *exam, GHashTable *programs)
{
    static const struct {
        const char *name;
        const char *conflict;
        const char *fix;
    } tuners[] = {
        { "ksmtuned",
          "starts KSM when memory is short, which splits huge pages",
          "give each VM the device, with merge=cold; or stop ksmtuned" },
        { "tuned", "its profile may overwrite the THP and KSM settings",
          "make such settings in its profile; see tuned-adm active" },
        { "numad", "moves VMs between nodes, which can split huge pages",
          "bind each VM to its nodes, and exclude it with numad -x PID" },
    };
    bool any = false;

    exam->check = "tuners";
    for (size_t i = 0; i < G_N_ELEMENTS(tuners); i++) {
        if (g_hash_table_contains(programs, tuners[i].name)) {
            note(exam, "warn", tuners[i].fix, "%s runs, and %s", tuners[i].name,
                 tuners[i].conflict);
            any = true;
        }
    }
    if (!any) {
        note(exam, "pass", NULL, "none of ksmtuned, tuned and numad runs");
    }
}

static void check_daemon(Exam *exam, const VhpCtl *ctl)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(JsonObject) status = vhp_ask(ctl, "status", NULL, &error);
    g_autoptr(GPtrArray) warnings =
        status ? vhp_json_texts(status, "config_warnings") : NULL;

    exam->check = "daemon";
    if (!status) {
        note(exam, "warn", "start virtio-hugepaged to share huge pages fairly",
             "%s", error->message);
    } else if (vhp_json_text(status, "reload_error")) {
        note(exam, "warn", "correct the file, and reload",
             "the last reload was refused: %s",
             vhp_json_text(status, "reload_error"));
    } else if (warnings->len) {
        note(exam, "warn", "see hugepagectl check-config", "%s",
             (char *)warnings->pdata[0]);
    } else if (vhp_json_text(status, "observer_error")) {
        note(
            exam, "warn",
            "enable virtio-hugepage-observer.socket; see PRIVILEGES in virtio-hugepaged(8)",
            "heat is not observed: %s",
            vhp_json_text(status, "observer_error"));
    } else {
        note(exam, "pass", NULL, "virtio-hugepaged answers");
    }
}

int vhp_huge_percent(JsonObject *vm)
{
    uint64_t resident = vhp_json_figure(vm, "resident_bytes");

    if (!resident || resident == VHP_LINK_NONE) {
        return -1;
    }
    return (int)(vhp_json_figure(vm, "host_huge_bytes") * 100 / resident);
}

static void check_vms(Exam *exam, const GPtrArray *vms)
{
    unsigned unreadable = 0;
    unsigned obstructed = 0;
    unsigned poor = 0;

    exam->check = "vms";
    for (guint i = 0; i < vms->len; i++) {
        JsonObject *vm = vms->pdata[i];
        int percent = vhp_huge_percent(vm);

        unreadable += vhp_json_figure(vm, "ram_bytes") == VHP_LINK_NONE;
        if (vhp_json_text(vm, "obstacle")) {
            note(exam, "warn", vhp_json_text(vm, "fix"),
                 "%s (pid %" G_GUINT64_FORMAT ") cannot be helped: %s",
                 vhp_json_text(vm, "name") ?: "a VM",
                 vhp_json_figure(vm, "pid"), vhp_json_text(vm, "reason"));
            obstructed++;
        } else {
            poor += percent >= 0 && percent < WELL_BACKED_PERCENT;
        }
    }
    if (unreadable) {
        note(exam, "unknown", "run as root",
             "the memory of %u of %u VMs cannot be read", unreadable, vms->len);
    }
    if (poor) {
        note(
            exam, "warn",
            "virtio-hugepage can help these: start their QEMU through virtio-hugepage-run, or give them the device",
            "%u of %u VMs have under %d%% of their resident RAM host-huge",
            poor, vms->len, WELL_BACKED_PERCENT);
    } else if (!unreadable && !obstructed) {
        note(exam, "pass", NULL,
             vms->len ? "no VM lacks host huge pages" : "no QEMU is running");
    }
}

/* Each range of cold memory that KSM sees costs its QEMU two mappings. */
static void check_mappings(Exam *exam, const GPtrArray *vms)
{
    g_autofree char *text =
        vhp_procfs_read(exam->root, NULL, "proc/sys/vm/max_map_count");
    g_autofree char *size = NULL, *fix = NULL;
    uint64_t limit, enough, largest = 0, needed;

    exam->check = "mappings";
    if (!vhp_procfs_field(text, "", &limit)) {
        note(exam, "unknown", NULL, "vm.max_map_count cannot be read");
        return;
    }
    for (guint i = 0; i < vms->len; i++) {
        uint64_t bytes = vhp_json_figure(vms->pdata[i], "ram_bytes");

        largest = bytes == VHP_LINK_NONE ? largest : MAX(largest, bytes);
    }
    needed = vhp_merge_ranges_needed(largest / VHP_FRAME_BYTES);
    if (vhp_merge_ranges_allowed(limit) >= needed) {
        note(exam, "pass", NULL, "vm.max_map_count is %s", text);
        return;
    }
    for (enough = USUAL_MAPPINGS; vhp_merge_ranges_allowed(enough) < needed;) {
        enough *= 2;
    }
    size = vhp_format_bytes(largest);
    fix = g_strdup_printf(
        "if KSM is to run: sysctl vm.max_map_count=%" G_GUINT64_FORMAT, enough);
    note(
        exam, "warn", fix,
        "vm.max_map_count is %s, so KSM may see only a part of the cold memory of a %s VM",
        text, size);
}

JsonObject *vhp_examine_host(const VhpCtl *ctl)
{
    static const struct {
        const char *name;
        void (*run)(Exam *exam);
    } host_checks[] = {
        { "kernel", check_kernel }, { "thp", check_thp },
        { "shmem", check_shmem },   { "fragmentation", check_fragmentation },
        { "ksm", check_ksm },       { "kvm", check_kvm },
        { "nx", check_nx },         { "heat", check_heat },
    };
    JsonObject *report = vhp_document_new();
    Exam exam = { ctl->root, vhp_json_add_array(report, "checks"), NULL };
    g_autoptr(GHashTable) programs =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(host_checks); i++) {
        exam.check = host_checks[i].name;
        host_checks[i].run(&exam);
    }
    vhp_survey_processes(ctl->root, vhp_json_add_array(report, "vms"),
                         programs);

    g_autoptr(GPtrArray) vms = vhp_json_objects(report, "vms");

    check_tuners(&exam, programs);
    check_daemon(&exam, ctl);
    check_vms(&exam, vms);
    check_mappings(&exam, vms);
    return report;
}
