/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "detail.h"

#include <stdio.h>

#include "output.h"
#include "lib/arith.h"

void vhp_print_row(const char *label, char *owned, const char *unit)
{
    printf("  %-12s%s%s\n", label, owned, unit);
    g_free(owned);
}

static char *show_size(JsonObject *vm, const char *key)
{
    return vhp_show_bytes(vhp_json_figure(vm, key), "-");
}

static void print_part(uint64_t bytes, const char *cause)
{
    if (bytes && bytes != VHP_LINK_NONE) {
        vhp_print_row("  of that", vhp_format_bytes(bytes), cause);
    }
}

static void print_cause(JsonObject *vm, const char *key, const char *cause)
{
    print_part(vhp_json_figure(vm, key), cause);
}

static void print_gaps(JsonObject *vm)
{
    uint64_t sparse = vhp_json_figure(vm, "unbacked_sparse_bytes");
    uint64_t discarded = vhp_json_figure(vm, "unbacked_discarded_bytes");

    print_part(discarded, " lies beside pages that the guest gave back");
    print_part(discarded == VHP_LINK_NONE ? sparse :
                                            vhp_excess(sparse, discarded),
               " is in frames with gaps that may not be filled");
}

static const char *why_no_memory(JsonObject *vm)
{
    if (vhp_json_flag(vm, "limits_hidden")) {
        return " needs memory, and QEMU may not read its limits";
    }
    return vhp_json_flag(vm, "cgroup_tight") ?
               " needs memory, and its cgroup's limit leaves none to spare" :
               " needs memory, and the host or the node has none to spare";
}

static void print_memory_in_use(JsonObject *vm)
{
    uint64_t backed = vhp_json_figure(vm, "backed_bytes");
    uint64_t unbacked = vhp_json_figure(vm, "unbacked_bytes");
    double in_use = (double)backed + (double)unbacked;
    g_autofree char *share =
        backed == VHP_LINK_NONE || unbacked == VHP_LINK_NONE || in_use == 0 ?
            g_strdup("") :
            g_strdup_printf(", %d%% of the memory in use",
                            (int)(100 * (double)backed / in_use));

    vhp_print_row("backed", show_size(vm, "backed_bytes"), share);
    print_cause(vm, "backed_aligned_bytes", " is huge in the guest too");
    vhp_print_row("unbacked", show_size(vm, "unbacked_bytes"), "");
    print_cause(vm, "unbacked_ksm_bytes", " is left to KSM");
    print_cause(vm, "unbacked_swapped_bytes", " is left in the host's swap");
    print_cause(vm, "unbacked_no_memory_bytes", why_no_memory(vm));
    print_gaps(vm);
    if (vhp_json_figure(vm, "initial_backed_bytes") != VHP_LINK_NONE) {
        g_autofree char *rest = show_size(vm, "initial_unbacked_bytes");
        g_autofree char *words = g_strdup_printf(" backed, %s unbacked", rest);

        vhp_print_row("at first", show_size(vm, "initial_backed_bytes"), words);
    }
}

void vhp_print_temperatures(JsonObject *vm)
{
    bool has_heat = !g_str_equal(vhp_shown(vm, "heat_source"), "none");
    uint64_t paged_out = vhp_json_figure(vm, "paged_out_bytes");
    g_autofree char *paged = vhp_show_bytes(paged_out, "-");
    g_autofree char *by_us =
        g_strdup_printf(" (%s paged out as cold so far)", paged);

    vhp_print_row("hot", show_size(vm, "hot_bytes"),
                  has_heat ? "" : ", or of unknown heat");
    vhp_print_row("cold", show_size(vm, "cold_bytes"), "");
    vhp_print_row("free", show_size(vm, "free_bytes"), "");
    vhp_print_row("returned", show_size(vm, "returned_bytes"),
                  " by a balloon or free page reporting");
    vhp_print_row("merged", show_size(vm, "merged_bytes"), " by KSM");
    vhp_print_row("swapped", show_size(vm, "swapped_bytes"),
                  paged_out && paged_out != VHP_LINK_NONE ? by_us : "");
}

static void print_cost(JsonObject *vm)
{
    uint64_t cpu_ms = vhp_json_figure(vm, "cpu_ms");

    if (cpu_ms != VHP_LINK_NONE) {
        vhp_print_row("loaned", show_size(vm, "loaned_bytes"),
                      " at most, so far");
        vhp_print_row("CPU time",
                      g_strdup_printf("%.2f", (double)cpu_ms / 1000), " s");
    }
}

static void print_obstacles(JsonObject *vm)
{
    g_autoptr(GPtrArray) obstacles = vhp_json_objects(vm, "obstacles");

    for (guint i = 0; i < obstacles->len; i++) {
        JsonObject *obstacle = obstacles->pdata[i];
        g_autofree char *why =
            g_strconcat(": ", vhp_shown(obstacle, "reason"), NULL);

        vhp_print_row("unmanaged", vhp_show_frames(obstacle, "frames", "-"),
                      why);
    }
}

static void print_heat_source(JsonObject *vm)
{
    const char *source = vhp_shown(vm, "heat_source");
    bool unneeded =
        g_str_equal(source, "none") && vhp_json_flag(vm, "heat_unneeded");

    vhp_print_row("heat from", g_strdup(source),
                  unneeded ? " (the VM needs none now)" : "");
}

void vhp_print_detail(JsonObject *vm)
{
    const char *merge_reason = vhp_json_text(vm, "merge_reason");

    printf("%s: %s: %s\n", vhp_shown(vm, "name"), vhp_shown(vm, "state"),
           vhp_shown(vm, "reason"));
    print_memory_in_use(vm);
    print_obstacles(vm);
    vhp_print_temperatures(vm);
    print_cost(vm);
    vhp_print_row("weight", vhp_show_number(vm, "weight"),
                  vhp_show_source(vm, "weight_source"));
    vhp_print_row("demand", vhp_show_frames(vm, "demand", "-"), "");
    vhp_print_row("active", vhp_show_frames(vm, "active", "-"), "");
    vhp_print_row("held", vhp_show_frames(vm, "held", "-"), "");
    vhp_print_row("guaranteed", vhp_show_frames(vm, "guaranteed", "-"), "");
    vhp_print_row("budget", vhp_show_frames(vm, "budget", "none"),
                  vhp_show_source(vm, "budget_source"));
    print_heat_source(vm);
    vhp_print_row("level", g_strdup(vhp_shown(vm, "level")), "");
    vhp_print_row("merge", g_strdup(vhp_shown(vm, "merge")), "");
    if (merge_reason && *merge_reason) {
        vhp_print_row("KSM", g_strdup(vhp_shown(vm, "merge_reason")), "");
    }
    vhp_print_row("page out", g_strdup(vhp_shown(vm, "page_out")), "");
    vhp_print_row(
        "version", g_strdup(vhp_shown_version(vm)),
        vhp_json_figure(vm, "outdated") == 1 ? " (older than the daemon)" : "");
    vhp_print_row("next step", g_strdup(vhp_shown(vm, "next_step")), "");
}
