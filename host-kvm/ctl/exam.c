/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "exam.h"

#include "lib/procfs.h"

#define MAX_NAMES 3
#define MAX_NAME_WIDTH 40
/* A QEMU on private RAM has a little shared memory too, as for its display. */
#define MIN_SHMEM_KIB (16 << 10)

static JsonObject *add_finding(VhpExam *exam, VhpResult result, VhpAdvice fix,
                               const char *text)
{
    static const char *const results[] = { "pass", "warn", "fail", "unknown" };
    JsonObject *finding = vhp_json_append(exam->findings);
    g_autofree char *clean = vhp_text_clean(text, SIZE_MAX);

    exam->failed |= result == VHP_FAIL;
    vhp_json_set_text(finding, "check", exam->check);
    vhp_json_set_text(finding, "result", results[result]);
    vhp_json_set_text(finding, "finding", clean);
    vhp_json_set_text(finding, "fix", fix.text);
    vhp_json_set_text(finding, "fix_id", fix.id);
    return finding;
}

void vhp_exam_note(VhpExam *exam, VhpResult result, VhpAdvice fix,
                   const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);

    add_finding(exam, result, fix, text);
}

static void append_name(GString *text, JsonObject *vm)
{
    const char *name = vhp_json_text(vm, "name");

    if (name && *name) {
        g_autofree char *clean = vhp_text_clean(name, SIZE_MAX);
        g_autofree char *brief = vhp_text_shorten(clean, MAX_NAME_WIDTH);

        g_string_append(text, brief);
    } else {
        g_string_append_printf(text, "pid %" G_GUINT64_FORMAT,
                               vhp_json_figure(vm, "pid"));
    }
}

void vhp_exam_note_vms(VhpExam *exam, VhpResult result, VhpAdvice fix,
                       const GPtrArray *vms, const char *format, ...)
{
    g_autoptr(GString) text = g_string_new(NULL);
    JsonArray *pids;
    va_list args;

    va_start(args, format);
    g_string_append_vprintf(text, format, args);
    va_end(args);

    for (guint i = 0; i < MIN(vms->len, MAX_NAMES); i++) {
        g_string_append(text, i ? ", " : " (");
        append_name(text, vms->pdata[i]);
    }
    if (vms->len > MAX_NAMES) {
        g_string_append_printf(text, " and %u more", vms->len - MAX_NAMES);
    }
    g_string_append_c(text, ')');

    pids =
        vhp_json_add_array(add_finding(exam, result, fix, text->str), "pids");
    for (guint i = 0; i < vms->len; i++) {
        json_array_add_int_element(
            pids, (gint64)vhp_json_figure(vms->pdata[i], "pid"));
    }
}

GPtrArray *vhp_exam_select(const VhpExam *exam, VhpVmFilter *filter)
{
    GPtrArray *chosen = g_ptr_array_new();

    for (guint i = 0; i < exam->vms->len; i++) {
        if (filter(exam, exam->vms->pdata[i])) {
            g_ptr_array_add(chosen, exam->vms->pdata[i]);
        }
    }
    return chosen;
}

bool vhp_vm_is_on_shmem(const VhpExam *exam, JsonObject *vm)
{
    g_autofree char *status =
        vhp_procfs_read(exam->root, NULL, "proc/%" G_GUINT64_FORMAT "/status",
                        vhp_json_figure(vm, "pid"));
    uint64_t kib;

    return vhp_procfs_field(status, "RssShmem", &kib) && kib >= MIN_SHMEM_KIB;
}

bool vhp_vm_is_on_hugetlbfs(JsonObject *vm)
{
    uint64_t bytes = vhp_json_figure(vm, "hugetlb_bytes");

    return bytes && bytes != VHP_LINK_NONE &&
           bytes == vhp_json_figure(vm, "resident_bytes");
}

int vhp_huge_percent(JsonObject *vm)
{
    uint64_t resident = vhp_json_figure(vm, "resident_bytes");

    if (!resident || resident == VHP_LINK_NONE) {
        return -1;
    }
    return (int)(vhp_json_figure(vm, "host_huge_bytes") * 100 / resident);
}

JsonObject *vhp_exam_status_of(const VhpExam *exam, JsonObject *vm)
{
    g_autoptr(GPtrArray) linked =
        exam->status ? vhp_json_objects(exam->status, "vms") : NULL;

    for (guint i = 0; linked && i < linked->len; i++) {
        if (vhp_json_figure(linked->pdata[i], "pid") ==
            vhp_json_figure(vm, "pid")) {
            return linked->pdata[i];
        }
    }
    return NULL;
}
