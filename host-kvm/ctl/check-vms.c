/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "check-vms.h"

#define WELL_BACKED_PERCENT 90

void vhp_check_daemon(VhpExam *exam)
{
    if (!exam->status) {
        vhp_exam_note(exam, exam->daemon_denied ? VHP_UNKNOWN : VHP_WARN,
                      vhp_fix(exam->daemon_denied ? VHP_FIX_RUN_AS_ROOT :
                                                    VHP_FIX_START_DAEMON),
                      "%s", exam->daemon_error->message);
        return;
    }

    const char *refusal = vhp_json_text(exam->status, "reload_error");
    g_autoptr(GPtrArray) warnings =
        vhp_json_texts(exam->status, "config_warnings");

    if (refusal) {
        vhp_exam_note(exam, VHP_WARN, vhp_fix(VHP_FIX_CORRECT_CONFIG),
                      "the last reload was refused: %s", refusal);
    } else if (warnings->len) {
        vhp_exam_note(exam, VHP_WARN, vhp_fix(VHP_FIX_CORRECT_CONFIG), "%s",
                      (char *)warnings->pdata[0]);
    } else {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX, "virtio-hugepaged answers");
    }
}

static bool is_poorly_backed(JsonObject *vm)
{
    int percent = vhp_huge_percent(vm);

    return percent >= 0 && percent < WELL_BACKED_PERCENT;
}

/*
 * What doctor says of one VM. VMs with the same text and fix share a finding.
 */
typedef struct Diagnosis {
    VhpResult result;
    const char *text; /* NULL if nothing is to be said */
    VhpAdvice fix;
    const char *state; /* if the text is the reason for one */
} Diagnosis;

static Diagnosis say(VhpResult result, VhpAdvice fix, const char *text)
{
    return (Diagnosis){ .result = result, .text = text, .fix = fix };
}

static bool is_step(VhpAdvice advice, VhpStep step)
{
    return !g_strcmp0(advice.id, vhp_step_advice(step).id);
}

static Diagnosis diagnose_linked(JsonObject *vm, JsonObject *status)
{
    VhpAdvice step = { vhp_json_text(status, "next_step_id"),
                       vhp_json_text(status, "next_step") };

    if (is_step(step, VHP_STEP_UPGRADE_ENGINE)) {
        return say(VHP_WARN, step,
                   "some VMs run an older release than the daemon");
    }
    /* The driver is optional, unless nothing else can supply heat. */
    if ((is_step(step, VHP_STEP_INSTALL_DRIVER) ||
         is_step(step, VHP_STEP_ADD_PORT)) &&
        vhp_json_figure(status, "lacks_heat") != 1) {
        return say(VHP_PASS, step,
                   "some guests lack the driver, which would align their "
                   "huge pages with the host's");
    }
    if (!step.text && !is_poorly_backed(vm)) {
        return (Diagnosis){ 0 };
    }
    return (Diagnosis){
        .result = step.text ? VHP_WARN : VHP_PASS,
        .text = vhp_json_text(status, "reason"),
        .fix = step,
        .state = vhp_json_text(status, "state"),
    };
}

static Diagnosis diagnose_unlinked(const VhpExam *exam, JsonObject *vm)
{
    bool launched = g_str_equal(vhp_json_text(vm, "carrier"), "launcher");
    VhpFix fix = launched ? VHP_FIX_CONNECT_LAUNCHER : VHP_FIX_CONNECT_DEVICE;

    if (g_str_equal(vhp_json_text(vm, "carrier"), "attach")) {
        fix = VHP_FIX_NONE;
    }
    if (exam->status) {
        return say(VHP_WARN, vhp_fix(fix),
                   "some VMs are not connected to the daemon, so they get no "
                   "share and no heat from it");
    }
    if (!is_poorly_backed(vm)) {
        return (Diagnosis){ 0 };
    }
    return say(VHP_UNKNOWN, VHP_NO_FIX,
               "some VMs with the launcher or the device lack huge pages, and "
               "only the daemon can say why");
}

/* Only a carrier inside QEMU can choose where a memfd is mapped. */
static VhpFix simplest_carrier(JsonObject *vm)
{
    return vhp_json_flag(vm, "misplaced") ? VHP_FIX_USE_LAUNCHER :
                                            VHP_FIX_USE_ATTACH;
}

static Diagnosis diagnose(const VhpExam *exam, JsonObject *vm)
{
    JsonObject *status = vhp_exam_status_of(exam, vm);

    if (status) {
        return diagnose_linked(vm, status);
    }
    if (vhp_json_figure(vm, "ram_bytes") == VHP_LINK_NONE) {
        return say(VHP_UNKNOWN, vhp_fix(VHP_FIX_RUN_AS_ROOT),
                   "the memory of some VMs cannot be read");
    }
    if (vhp_json_text(vm, "carrier")) {
        return diagnose_unlinked(exam, vm);
    }
    if (!is_poorly_backed(vm)) {
        return (Diagnosis){ 0 };
    }
    /* After a FAIL, no carrier could do anything on this host. */
    return say(VHP_WARN,
               vhp_fix(exam->failed ? VHP_FIX_NONE : simplest_carrier(vm)),
               "some VMs that we do not manage have under 90% of "
               "their resident RAM host-huge");
}

/* Notes the first diagnosis for all VMs that share it, and clears theirs. */
static void note_group(VhpExam *exam, Diagnosis *diagnoses, guint first)
{
    Diagnosis shared = diagnoses[first];
    g_autoptr(GPtrArray) group = g_ptr_array_new();

    for (guint i = first; i < exam->vms->len; i++) {
        if (!g_strcmp0(diagnoses[i].text, shared.text) &&
            !g_strcmp0(diagnoses[i].fix.text, shared.fix.text)) {
            g_ptr_array_add(group, exam->vms->pdata[i]);
            diagnoses[i].text = NULL;
        }
    }
    if (shared.state) {
        vhp_exam_note_vms(exam, shared.result, shared.fix, group,
                          "state %s: %s", shared.state, shared.text);
    } else {
        vhp_exam_note_vms(exam, shared.result, shared.fix, group, "%s",
                          shared.text);
    }
}

static void note_obstacle(VhpExam *exam, JsonObject *vm)
{
    VhpAdvice fix = { vhp_json_text(vm, "obstacle"), vhp_json_text(vm, "fix") };

    vhp_exam_note(exam, VHP_WARN, fix,
                  "%s (pid %" G_GUINT64_FORMAT ") cannot be helped: %s",
                  vhp_json_text(vm, "name") ?: "a VM",
                  vhp_json_figure(vm, "pid"), vhp_json_text(vm, "reason"));
}

void vhp_check_vms(VhpExam *exam)
{
    Diagnosis *diagnoses = g_new0(Diagnosis, exam->vms->len);
    guint before = json_array_get_length(exam->findings);

    for (guint i = 0; i < exam->vms->len; i++) {
        JsonObject *vm = exam->vms->pdata[i];

        if (vhp_json_text(vm, "obstacle")) {
            note_obstacle(exam, vm);
        } else {
            diagnoses[i] = diagnose(exam, vm);
        }
    }
    for (guint i = 0; i < exam->vms->len; i++) {
        if (diagnoses[i].text) {
            note_group(exam, diagnoses, i);
        }
    }
    g_free(diagnoses);
    if (json_array_get_length(exam->findings) == before) {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      exam->vms->len ? "no VM lacks host huge pages" :
                                       "no QEMU is running");
    }
}
