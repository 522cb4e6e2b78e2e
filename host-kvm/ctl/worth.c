/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "worth.h"

#include <stdio.h>

#include "endpoint.h"
#include "lib/arith.h"
#include "lib/estimator.h"
#include "lib/work-limits.h"
#include "output.h"

#define NONE VHP_LINK_NONE
/* Less free memory than this is not worth a change to the VM. */
#define NOTABLE_BYTES (UINT64_C(64) << 20)

/* The engine first spends the CPU time that it has saved up, and then its
 * share. */
static uint64_t repair_ms(uint64_t bytes)
{
    uint64_t saved_ms =
        (uint64_t)VHP_WORK_SAVED_MS * VHP_DEFAULT_WORK_PERMILLE / 1000;
    VhpEstimator estimator;
    uint64_t cpu_ms;

    vhp_estimator_init(&estimator);
    cpu_ms =
        bytes / VHP_FRAME_BYTES * estimator.cost_ns[VHP_OP_PROMOTE] / 1000000;
    return vhp_max(cpu_ms, vhp_excess(cpu_ms, saved_ms) * 1000 /
                               VHP_DEFAULT_WORK_PERMILLE);
}

/* An engine knows which memory is in use and can be helped. /proc gives only a
 * bound. */
static uint64_t repairable_bytes(JsonObject *vm, JsonObject *status)
{
    uint64_t resident = vhp_json_figure(vm, "resident_bytes");

    if (status) {
        return vhp_json_figure(status, "unbacked_avoidable_bytes");
    }
    if (resident == NONE || vhp_json_text(vm, "obstacle")) {
        return resident == NONE ? NONE : 0;
    }
    return vhp_excess(resident, vhp_json_figure(vm, "host_huge_bytes") +
                                    vhp_json_figure(vm, "hugetlb_bytes"));
}

static void estimate(JsonObject *vm, JsonObject *status)
{
    uint64_t repairable = repairable_bytes(vm, status);
    uint64_t ram = vhp_json_figure(vm, "ram_bytes");
    bool known = repairable != NONE && ram != NONE;
    bool has_heat =
        status && g_strcmp0(vhp_json_text(status, "heat_source"), "none");
    uint64_t growth =
        vhp_min(vhp_excess(ram, vhp_json_figure(vm, "resident_bytes")),
                ram / 100 * VHP_UNKNOWN_HISTORY_PERCENT);

    vhp_json_set_figure(vm, "repairable_bytes", repairable);
    vhp_json_set_figure(vm, "repair_ms", known ? repair_ms(repairable) : NONE);
    vhp_json_set_figure(vm, "repair_memory_bytes",
                        !known || status ? NONE :
                        repairable       ? growth :
                                           0);
    vhp_json_set_figure(vm, "free_bytes",
                        status ? vhp_json_figure(status, "free_bytes") : NONE);
    vhp_json_set_figure(vm, "cold_bytes",
                        has_heat ? vhp_json_figure(status, "cold_bytes") :
                                   NONE);
}

void vhp_estimate_worth(VhpExam *exam)
{
    for (guint i = 0; i < exam->vms->len; i++) {
        estimate(exam->vms->pdata[i],
                 vhp_exam_status_of(exam, exam->vms->pdata[i]));
    }
}

static uint64_t known_bytes(JsonObject *vm, const char *key)
{
    uint64_t bytes = vhp_json_figure(vm, key);

    return bytes == NONE ? 0 : bytes;
}

/* A balloon shows that the operator wants memory back from this VM. */
static bool should_report(const VhpExam *exam, JsonObject *vm)
{
    return !vhp_json_flag(vm, "reporting") && !vhp_vm_is_on_hugetlbfs(vm) &&
           (vhp_json_flag(vm, "balloon") ||
            known_bytes(vm, "free_bytes") >= NOTABLE_BYTES);
}

void vhp_check_reporting(VhpExam *exam)
{
    g_autoptr(GPtrArray) vms = vhp_exam_select(exam, should_report);

    if (vms->len) {
        vhp_exam_note_vms(exam, VHP_PASS, vhp_fix(VHP_FIX_REPORT_FREE_PAGES),
                          vms,
                          "some guests keep memory that they have freed, "
                          "because they do not report free pages");
    } else {
        vhp_exam_note(exam, VHP_PASS, VHP_NO_FIX,
                      "no guest is known to keep memory that it has freed");
    }
}

void vhp_print_worth(const GPtrArray *vms)
{
    g_autoptr(VhpTable) table = vhp_table_new(
        "VM\t>PID\t>REPAIRABLE\t>TIME\t>EXTRA-MEMORY\t>FREE\t>COLD");
    g_autofree char *text = NULL;
    bool any = false;

    for (guint i = 0; i < vms->len; i++) {
        JsonObject *vm = vms->pdata[i];
        uint64_t ms = vhp_json_figure(vm, "repair_ms");

        if (!known_bytes(vm, "repairable_bytes") &&
            !known_bytes(vm, "free_bytes") && !known_bytes(vm, "cold_bytes")) {
            continue;
        }
        any = true;
        vhp_table_add_text(table, vm, "name");
        vhp_table_add(table, vhp_show_number(vm, "pid"));
        vhp_table_add(table, vhp_show_bytes(
                                 vhp_json_figure(vm, "repairable_bytes"), "-"));
        vhp_table_add(table, ms == NONE ?
                                 g_strdup("-") :
                                 g_strdup_printf("%.1fs", (double)ms / 1000));
        vhp_table_add(
            table,
            vhp_show_bytes(vhp_json_figure(vm, "repair_memory_bytes"), "-"));
        vhp_table_add(table,
                      vhp_show_bytes(vhp_json_figure(vm, "free_bytes"), "-"));
        vhp_table_add(table,
                      vhp_show_bytes(vhp_json_figure(vm, "cold_bytes"), "-"));
    }
    if (any) {
        text = vhp_table_render(table);
        printf(
            "\nAt most so much can be repaired, at that cost, or given back:\n%s",
            text);
    }
}
