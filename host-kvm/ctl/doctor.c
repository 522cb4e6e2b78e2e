/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The doctor command. */
#include <stdio.h>

#include "checks.h"
#include "exam.h"
#include "output.h"
#include "worth.h"

static void print_check(const VhpCtl *ctl, JsonObject *check)
{
    const char *result = vhp_shown(check, "result");
    g_autofree char *label = g_ascii_strup(result, -1);

    vhp_print_coloured(ctl,
                       g_str_equal(result, "pass") ? VHP_GREEN :
                       g_str_equal(result, "fail") ? VHP_RED :
                                                     VHP_YELLOW,
                       label);
    printf("%*s%s\n", 8 - (int)strlen(label), "", vhp_shown(check, "finding"));
    if (vhp_json_text(check, "fix")) {
        printf("        -> %s\n", vhp_shown(check, "fix"));
    }
}

static void print_vms(const GPtrArray *vms)
{
    static const char *const sizes[] = { "ram_bytes", "resident_bytes",
                                         "host_huge_bytes", "hugetlb_bytes" };
    g_autoptr(VhpTable) table = vhp_table_new(
        "VM\t>PID\t>RAM\t>RESIDENT\t>HOST-HUGE\t>HUGETLBFS\t>HUGE\tCARRIER");

    for (guint i = 0; i < vms->len; i++) {
        JsonObject *vm = vms->pdata[i];
        int percent = vhp_huge_percent(vm);

        vhp_table_add_text(table, vm, "name");
        vhp_table_add(table, vhp_show_number(vm, "pid"));
        for (size_t j = 0; j < G_N_ELEMENTS(sizes); j++) {
            vhp_table_add(table,
                          vhp_show_bytes(vhp_json_figure(vm, sizes[j]), "-"));
        }
        vhp_table_add(table, percent < 0 ? g_strdup("-") :
                                           g_strdup_printf("%d%%", percent));
        vhp_table_add_text(table, vm, "carrier");
    }

    g_autofree char *text = vhp_table_render(table);

    printf("\n%s", text);
}

bool vhp_command_doctor(const VhpCtl *ctl, char **args, GError **error)
{
    g_autoptr(JsonObject) report = vhp_examine_host(ctl);
    g_autoptr(GPtrArray) checks = vhp_json_objects(report, "checks");
    g_autoptr(GPtrArray) vms = vhp_json_objects(report, "vms");
    bool healthy = true;

    for (guint i = 0; i < checks->len; i++) {
        healthy &= !g_str_equal(vhp_shown(checks->pdata[i], "result"), "fail");
        if (!ctl->json) {
            print_check(ctl, checks->pdata[i]);
        }
    }
    if (ctl->json) {
        vhp_print_json(report);
    } else if (vms->len) {
        print_vms(vms);
        vhp_print_worth(vms);
    }
    return healthy;
}
