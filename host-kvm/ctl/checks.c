/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "checks.h"

#include <errno.h>
#include <unistd.h>

#include "check-kernel.h"
#include "check-overcommit.h"
#include "check-vms.h"
#include "client.h"
#include "endpoint.h"
#include "survey.h"
#include "worth.h"

/* The checks that can FAIL come first, because later advice depends on them. */
static const struct {
    const char *name;
    void (*run)(VhpExam *exam);
} checks[] = {
    { "kernel", vhp_check_kernel },
    { "thp", vhp_check_thp },
    { "shmem", vhp_check_shmem },
    { "fragmentation", vhp_check_fragmentation },
    { "kvm", vhp_check_kvm },
    { "nx", vhp_check_nx },
    { "daemon", vhp_check_daemon },
    { "ksm", vhp_check_ksm },
    { "heat", vhp_check_heat },
    { "tuners", vhp_check_tuners },
    { "mappings", vhp_check_mappings },
    { "balloon", vhp_check_balloon },
    { "reporting", vhp_check_reporting },
    { "vms", vhp_check_vms },
};

static bool is_daemon_denied(const VhpCtl *ctl)
{
    g_autofree char *path =
        g_build_filename(ctl->runtime_dir, VHP_ADMIN_SOCKET, NULL);

    return access(path, W_OK) < 0 && errno == EACCES;
}

/* Attach's mark does not show if its service has its own mount of /proc. */
static void note_carriers(const VhpExam *exam)
{
    for (guint i = 0; i < exam->vms->len; i++) {
        JsonObject *vm = exam->vms->pdata[i];
        JsonObject *status = vhp_exam_status_of(exam, vm);

        if (status && !vhp_json_text(vm, "carrier")) {
            vhp_json_set_text(vm, "carrier", vhp_json_text(status, "carrier"));
        }
    }
}

JsonObject *vhp_examine_host(const VhpCtl *ctl)
{
    JsonObject *report = vhp_document_new();
    JsonArray *findings = vhp_json_add_array(report, "checks");
    g_autoptr(GHashTable) programs =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GError) error = NULL;

    vhp_survey_processes(ctl->root, vhp_json_add_array(report, "vms"),
                         programs);

    g_autoptr(GPtrArray) vms = vhp_json_objects(report, "vms");
    g_autoptr(JsonObject) status = vhp_ask(ctl, "status", NULL, &error);
    VhpExam exam = {
        .root = ctl->root,
        .vms = vms,
        .programs = programs,
        .status = status,
        .daemon_error = error,
        .daemon_denied = is_daemon_denied(ctl),
        .findings = findings,
    };

    note_carriers(&exam);
    vhp_estimate_worth(&exam);
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        exam.check = checks[i].name;
        checks[i].run(&exam);
    }
    return report;
}
