/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Runs one experiment at full size, and prints its figures for bench/fleet.py.
 */
#include <stdio.h>
#include <stdlib.h>

#include "cases.h"

#define EXIT_USAGE 2
#define NODE_GIB 512
#define HOST_CPUS 128
#define KSM_FRAMES_PER_SECOND 100
#define LOSS 0.005

static int seed = 1, gib = 256, heap_mib, max_mappings = 65530,
           supply_percent = 75;
static gboolean rest_split;
static FakeCosts costs;

#define COST(name)                                                             \
    {                                                                          \
        "ns-" #name, 0, 0, G_OPTION_ARG_INT64, &costs.name,                    \
            "As the case \"costs\" prints it", "N"                             \
    }

static const GOptionEntry entries[] = {
    { "seed", 0, 0, G_OPTION_ARG_INT, &seed, "What fixes the run", "N" },
    { "gib", 0, 0, G_OPTION_ARG_INT, &gib,
      "The size of the VM, or of a node's largest", "N" },
    { "heap-mib", 0, 0, G_OPTION_ARG_INT, &heap_mib,
      "Its heap, unless that is all of it", "N" },
    { "rest-split", 0, 0, G_OPTION_ARG_NONE, &rest_split,
      "Its other memory is base pages", NULL },
    { "max-map-count", 0, 0, G_OPTION_ARG_INT, &max_mappings,
      "The host's setting", "N" },
    { "supply-percent", 0, 0, G_OPTION_ARG_INT, &supply_percent,
      "Of the short node's memory", "N" },
    COST(scan_call),
    COST(scan_huge),
    COST(scan_base),
    COST(locate),
    COST(collapse),
    COST(split),
    COST(vacate),
    COST(withhold),
    COST(unmerge),
    COST(read_host_call),
    { 0 },
};

#define PRINT(result, field) printf(#field " %g\n", (double)(result).field)

static void print_costs(SimWorld *world)
{
    costs = sim_measure_costs();
    PRINT(costs, scan_call);
    PRINT(costs, scan_huge);
    PRINT(costs, scan_base);
    PRINT(costs, locate);
    PRINT(costs, collapse);
    PRINT(costs, split);
    PRINT(costs, vacate);
    PRINT(costs, withhold);
    PRINT(costs, unmerge);
    PRINT(costs, read_host_call);
}

static void recover(SimWorld *world)
{
    SimRecovery result =
        sim_recover(world, gib, heap_mib ?: gib * 1024, rest_split);

    PRINT(result, noticed_s);
    PRINT(result, repaired_s);
    PRINT(result, copying_s);
    PRINT(result, frames_per_call);
    PRINT(result, native_cpu_s);
}

static void steer(SimWorld *world)
{
    SimSteering result = sim_steer(world, gib);

    PRINT(result, hot_shown);
    PRINT(result, cold_shown);
    PRINT(result, mappings);
    PRINT(result, steered_s);
    PRINT(result, unmerged_by_a_backup);
}

static void press(SimWorld *world)
{
    SimPressure result = sim_press(world, 100, 8);

    PRINT(result, unmerged);
    PRINT(result, least_free);
}

static void share(SimWorld *world)
{
    const unsigned gibs[] = { gib, 32, 32, 16, 16, 16, 16, 16, 16, 4, 4, 4, 4,
                              4,   4,  4,  4,  4,  4,  4,  4,  4,  4, 4, 4 };
    SimSharing result;

    world->cpu_permille = vhp_default_cpu_permille(HOST_CPUS);
    result = sim_share(world, gibs, G_N_ELEMENTS(gibs), supply_percent);
    PRINT(result, first_error);
    PRINT(result, error);
    PRINT(result, fair_after_s);
    PRINT(result, moved_gib);
    PRINT(result, moving);
    PRINT(result, lost);
    PRINT(result, others_touched);
    PRINT(result, newcomer_huge);
    PRINT(result, kernel_cpus);
    PRINT(result, native_cpus);
}

static const struct {
    const char *name;
    void (*run)(SimWorld *world);
    bool one_vm;
} cases[] = {
    { "costs", print_costs, false }, { "recover", recover, true },
    { "steer", steer, true },        { "press", press, false },
    { "share", share, false },
};

int main(int argc, char **argv)
{
    g_autoptr(GOptionContext) context =
        g_option_context_new("costs|recover|steer|press|share");
    g_autoptr(GError) error = NULL;

    costs = sim_nominal_costs;
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, &error) || gib < 1 ||
        gib > 4096 || heap_mib < 0 || heap_mib > gib * 1024) {
        fprintf(stderr, "simulator: %s\n",
                error ? error->message :
                        "a VM has 1 to 4096 GiB, and its heap no more");
        return EXIT_USAGE;
    }
    for (size_t i = 0; argc == 2 && i < G_N_ELEMENTS(cases); i++) {
        if (g_str_equal(argv[1], cases[i].name)) {
            g_autoptr(SimWorld) world = sim_world_new(
                &costs, seed, cases[i].one_vm ? 2 * gib : NODE_GIB);

            world->max_mappings = max_mappings;
            world->host.loss = LOSS;
            world->ksm_frames_per_second = KSM_FRAMES_PER_SECOND;
            cases[i].run(world);
            return EXIT_SUCCESS;
        }
    }
    fprintf(stderr, "simulator: name one case; --help lists them\n");
    return EXIT_USAGE;
}
