/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "check-kernel.h"

#include "host.h"
#include "kernel-features.h"

/* Compaction frees no memory, so it needs this much in pieces to be of use. */
#define MIN_SCATTERED_FRAMES 64

/* Vendors backport features, so the version number says little. */
void vhp_check_kernel(VhpExam *exam)
{
    g_autofree char *release =
        vhp_procfs_read(exam->root, NULL, "proc/sys/kernel/osrelease");
    g_autoptr(GError) error = NULL;

    if (vhp_kernel_can_scan(exam->root, &error)) {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX, "Linux %s has PAGEMAP_SCAN",
                      release ?: "here");
    } else if (error) {
        vhp_exam_note(exam, VHP_UNKNOWN, VHP_NO_FIX, "%s", error->message);
    } else {
        vhp_exam_note(exam, VHP_FAIL, vhp_step_advice(VHP_STEP_NEWER_KERNEL),
                      "Linux %s lacks PAGEMAP_SCAN", release ?: "here");
    }
}

void vhp_check_thp(VhpExam *exam)
{
    bool sized;
    g_autofree char *mode = vhp_kernel_thp_mode(exam->root, "enabled", &sized);
    g_autofree char *size =
        vhp_procfs_read(exam->root, NULL, VHP_THP_FOLDER "/hpage_pmd_size");
    VhpStep step = vhp_kernel_thp_step(exam->root);

    if (!mode) {
        vhp_exam_note(exam, VHP_FAIL, vhp_fix(VHP_FIX_THP_KERNEL),
                      "the kernel has no transparent huge pages");
    } else if (size && g_ascii_strtoull(size, NULL, 10) != VHP_FRAME_BYTES) {
        vhp_exam_note(exam, VHP_FAIL, vhp_fix(VHP_FIX_PAGE_SIZE),
                      "huge pages have %s bytes, not 2 MiB", size);
    } else if (step) {
        vhp_exam_note(exam, VHP_FAIL, vhp_step_advice(step),
                      "transparent huge pages are off");
    } else {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX, "transparent huge pages: %s",
                      mode);
    }
}

void vhp_check_shmem(VhpExam *exam)
{
    bool sized;
    g_autofree char *mode =
        vhp_kernel_thp_mode(exam->root, "shmem_enabled", &sized);
    g_autoptr(GPtrArray) vms = vhp_exam_select(exam, vhp_vm_is_on_shmem);

    if (!mode) {
        vhp_exam_note(exam, VHP_UNKNOWN, VHP_NO_FIX,
                      "the kernel has no setting for huge shared memory");
    } else if (!g_str_equal(mode, "never") && !g_str_equal(mode, "deny")) {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      "huge pages for shared memory: %s", mode);
    } else if (!vms->len) {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      "huge pages for shared memory: %s, but no VM uses it",
                      mode);
    } else {
        vhp_exam_note_vms(
            exam, VHP_WARN, vhp_fix(sized ? VHP_FIX_SHMEM_2M : VHP_FIX_SHMEM),
            vms,
            "shmem_enabled is %s, so VMs on shared memory fault in no huge pages",
            mode);
    }
}

static void check_node(VhpExam *exam, unsigned node,
                       const VhpFreeMemory *memory)
{
    unsigned fmfi = vhp_fmfi_permille(memory);
    uint64_t scattered =
        (memory->pages - memory->pages_in_frames) >> memory->frame_order;
    bool fragmented = fmfi > VHP_DEFAULT_FMFI_PERCENT * 10 &&
                      scattered >= MIN_SCATTERED_FRAMES;
    g_autofree char *size =
        vhp_format_bytes(vhp_free_frames(memory) << VHP_FRAME_SHIFT);

    vhp_exam_note(exam, fragmented ? VHP_WARN : VHP_PASS,
                  vhp_fix(fragmented ? VHP_FIX_COMPACT : VHP_FIX_NONE),
                  "node %u has %s free as huge pages (FMFI %.2f)", node, size,
                  fmfi / 1000.0);
}

void vhp_check_fragmentation(VhpExam *exam)
{
    g_autoptr(GError) error = NULL;
    VhpHostMemory memory;

    if (!vhp_host_memory(exam->root, &memory, &error)) {
        vhp_exam_note(exam, VHP_UNKNOWN, VHP_NO_FIX, "%s", error->message);
    }
    for (unsigned node = 0; node < VHP_LINK_MAX_NODES; node++) {
        if (memory.nodes & VHP_NODE_BIT(node)) {
            check_node(exam, node, &memory.free[node]);
        }
    }
}

static bool parameter_is_off(const VhpExam *exam, const char *module,
                             const char *name)
{
    g_autofree char *value = vhp_procfs_read(
        exam->root, NULL, "sys/module/%s/parameters/%s", module, name);

    return !g_strcmp0(value, "N") || !g_strcmp0(value, "0");
}

void vhp_check_kvm(VhpExam *exam)
{
    g_autofree char *device = g_build_filename(exam->root, "dev/kvm", NULL);
    bool no_ept = parameter_is_off(exam, "kvm_intel", "ept");

    if (!g_file_test(device, G_FILE_TEST_EXISTS)) {
        vhp_exam_note(exam, VHP_WARN, vhp_fix(VHP_FIX_LOAD_KVM),
                      "there is no /dev/kvm, and emulated VMs gain little");
    } else if (no_ept || parameter_is_off(exam, "kvm_amd", "npt")) {
        vhp_exam_note(exam, VHP_WARN,
                      vhp_fix(no_ept ? VHP_FIX_EPT : VHP_FIX_NPT),
                      "nested paging is off");
    } else {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX, "KVM is there");
    }
}

void vhp_check_nx(VhpExam *exam)
{
    g_autofree char *nx = vhp_procfs_read(
        exam->root, NULL, "sys/module/kvm/parameters/nx_huge_pages");

    if (!g_strcmp0(nx, "Y")) {
        vhp_exam_note(
            exam, VHP_WARN, vhp_fix(VHP_FIX_NX),
            "the NX mitigation maps huge pages that hold code at 4 KiB");
    } else if (!g_strcmp0(nx, "N") || !g_strcmp0(nx, "never")) {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX, "the NX mitigation is off");
    } else {
        vhp_exam_note(exam, VHP_UNKNOWN, VHP_NO_FIX,
                      "KVM does not say whether the NX mitigation is on");
    }
}
