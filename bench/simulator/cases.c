/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "cases.h"

#include <math.h>

#include "engine/policy/context.h"

#define SPLIT_SHARE 0.6
#define COLD_SHARE 0.3
#define FLICKER 0.001
#define STEP_MS 10
#define PATIENCE_MS 3600000
/* Of five seconds, while the VMs find their shares */
#define TURNS 24
#define MAX_TURNS 180
#define MINUTE_MS INT64_C(60000)

static bool chance(SimWorld *world, double share)
{
    return g_rand_double(world->host.rand) < share;
}

static double seconds_since(const SimWorld *world, int64_t start_ms)
{
    return (double)(world->now_ms - start_ms) / 1000;
}

static SimVm *add_full_vm(SimWorld *world, unsigned node, uint64_t gib)
{
    SimVm *vm = sim_add_vm(world, node, gib);

    vm->guest.flicker = FLICKER;
    for (size_t i = 0; i < vm->guest.nr_frames; i++) {
        sim_allocate(vm, i, !chance(world, COLD_SHARE));
    }
    return vm;
}

SimRecovery sim_recover(SimWorld *world, uint64_t gib, uint64_t heap_mib,
                        bool rest_split)
{
    SimVm *vm = sim_add_vm(world, 0, gib);
    const VhpLinkReport *report = &vm->round.status.report;
    FakeKernel *process = &vm->process;
    size_t heap = heap_mib / 2, split = 0, allowed = heap / 100;
    SimRecovery result = { 0 };
    int64_t start_ms, native_ns;

    for (size_t i = 0; i < (rest_split ? process->nr_frames : heap); i++) {
        sim_allocate(vm, i, i < heap);
        if (i >= heap) {
            fake_split_off_zeros(process, i, 0);
            vm->guest.frames[i].state = VHP_GUEST_FREE;
        }
    }
    sim_run(world, MINUTE_MS + g_rand_int_range(world->host.rand, 0, 3000));
    for (size_t i = 0; i < heap; i++) {
        if (chance(world, SPLIT_SHARE)) {
            fake_split_off_zeros(process, i, 0);
            split++;
        }
    }

    start_ms = world->now_ms;
    native_ns = world->engines_cpu_ns;
    while (sim_huge_frames(vm) + allowed < heap &&
           world->now_ms < start_ms + PATIENCE_MS) {
        sim_run(world, STEP_MS);
        /* A round's effects come at its start, and its results at its end. */
        result.repaired_s =
            (double)(MAX(vm->report_after_ms, world->now_ms) - start_ms) / 1000;
        if (!result.noticed_s && report->promotions) {
            result.noticed_s = result.repaired_s;
        }
    }
    result.copying_s = (double)split * (double)world->host.costs.collapse /
                       1e6 / vhp_work_share(&vm->round.inputs.grant).permille;
    result.frames_per_call =
        (double)report->promotions / (double)process->collapse_calls;
    result.native_cpu_s = (double)(world->engines_cpu_ns - native_ns) / 1e9;
    return result;
}

static uint64_t count_shown(const SimVm *vm, bool used, uint64_t *all)
{
    uint64_t shown = 0;

    *all = 0;
    for (size_t i = 0; i < vm->guest.nr_frames; i++) {
        *all += vm->guest.frames[i].used == used;
        shown +=
            vm->guest.frames[i].used == used && vm->process.frames[i].mergeable;
    }
    return shown;
}

/*
 * The guest reads all its memory once, and a balloon takes a page here and
 * there.
 */
static void back_up_and_balloon(SimVm *vm)
{
    for (size_t i = 0; i < vm->guest.nr_frames; i++) {
        vm->guest.frames[i].history |= 0x80;
        if (i % 100 == 0) {
            fake_discard(&vm->process, i);
            vm->guest.frames[i].state = VHP_GUEST_BASE;
        }
    }
}

SimSteering sim_steer(SimWorld *world, uint64_t gib)
{
    SimVm *vm = add_full_vm(world, 0, gib);
    const VhpLinkReport *report = &vm->round.status.report;
    SimSteering result = { 0 };
    uint64_t all, unmerges;
    int64_t start_ms;

    sim_run(world, MINUTE_MS);
    world->ksm_runs = true;
    start_ms = world->now_ms;
    while (count_shown(vm, true, &all) &&
           world->now_ms < start_ms + PATIENCE_MS) {
        sim_run(world, 1000);
    }
    result.steered_s = seconds_since(world, start_ms);

    for (int second = 0; second < 120; second++) {
        uint64_t shown;

        sim_run(world, 1000);
        shown = count_shown(vm, true, &all);
        result.hot_shown = MAX(result.hot_shown, shown);
    }
    result.cold_shown = (double)count_shown(vm, false, &all);
    result.cold_shown /= (double)all;

    unmerges = report->unmerges;
    back_up_and_balloon(vm);
    sim_run(world, 2 * MINUTE_MS);
    result.unmerged_by_a_backup = report->unmerges - unmerges;
    result.mappings = vm->process.most_mappings;
    return result;
}

SimPressure sim_press(SimWorld *world, unsigned nr_vms, uint64_t gib)
{
    FakeNode *node = &world->host.nodes[0];
    SimPressure result = { 0 };

    world->ksm_runs = true;
    for (unsigned n = 0; n < nr_vms; n++) {
        SimVm *vm = sim_add_vm(world, 0, gib);

        for (size_t i = 0; i < vm->guest.nr_frames; i++) {
            sim_allocate(vm, i, false);
        }
        fake_merge(&vm->process, 0, vm->guest.nr_frames);
    }
    sim_run(world, MINUTE_MS);
    node->least_available = node->supply.available;
    for (guint n = 0; n < nr_vms; n++) {
        SimVm *vm = world->vms->pdata[n];

        for (size_t i = 0; i < vm->guest.nr_frames; i++) {
            vm->guest.frames[i].used = true;
        }
    }
    sim_run(world, 5 * MINUTE_MS);
    for (guint n = 0; n < nr_vms; n++) {
        result.unmerged +=
            ((SimVm *)world->vms->pdata[n])->round.status.report.unmerges;
    }
    result.least_free =
        (double)node->least_available / (double)node->supply.total;
    return result;
}

/*
 * What a VM holds where all are charged alike: an idle frame as much as four in
 * use
 */
static double frames_at_level(const SimVm *vm, double level)
{
    uint64_t used;

    count_shown(vm, true, &used);
    if (level <= (double)used) {
        return level;
    }
    return MIN((double)used + (level - (double)used) / 4,
               (double)vm->guest.nr_frames);
}

static uint64_t held_by(SimVm *const *vms, size_t count)
{
    uint64_t held = 0;

    for (size_t i = 0; i < count; i++) {
        held += sim_huge_frames(vms[i]);
    }
    return held;
}

/* Worked out here by bisection, and not by the policy that is on trial */
static double worst_error(SimVm *const *vms, size_t count)
{
    double low = 0, high = 4.0 * VHP_MAX_FRAMES, worst = 0;

    while (high - low > 0.5) {
        double middle = (low + high) / 2, sum = 0;

        for (size_t i = 0; i < count; i++) {
            sum += frames_at_level(vms[i], middle);
        }
        *(sum <= (double)held_by(vms, count) ? &low : &high) = middle;
    }
    for (size_t i = 0; i < count; i++) {
        worst = MAX(worst, fabs((double)sim_huge_frames(vms[i]) /
                                    frames_at_level(vms[i], low) -
                                1));
    }
    return worst;
}

static uint64_t demotions_of(SimVm *const *vms, size_t count)
{
    uint64_t demotions = 0;

    for (size_t i = 0; i < count; i++) {
        demotions += vms[i]->round.status.report.demotions;
    }
    return demotions;
}

static void populate_node(SimWorld *world, unsigned node, const unsigned *gibs,
                          size_t count)
{
    g_autofree unsigned *left = g_memdup2(gibs, count * sizeof(*gibs));

    while (count) {
        gint32 at = g_rand_int_range(world->host.rand, 0, (gint32)count);

        add_full_vm(world, node, left[at]);
        left[at] = left[--count];
    }
}

static double start_newcomer(SimWorld *world, unsigned node)
{
    SimVm *vm = sim_add_vm(world, node, 1);

    sim_run(world, 3000);
    for (size_t i = 0; i < vm->guest.nr_frames; i++) {
        sim_allocate(vm, i, true);
    }
    return (double)sim_huge_frames(vm) / (double)vm->guest.nr_frames;
}

static void measure_cost(SimWorld *world, SimSharing *result)
{
    int64_t native_ns = world->engines_cpu_ns + world->daemon_cpu_ns,
            kernel_ns = 0;

    for (guint i = 0; i < world->vms->len; i++) {
        kernel_ns -= ((SimVm *)world->vms->pdata[i])->process.now_ns;
    }
    sim_run(world, MINUTE_MS);
    for (guint i = 0; i < world->vms->len; i++) {
        kernel_ns += ((SimVm *)world->vms->pdata[i])->process.now_ns;
    }
    result->kernel_cpus = (double)kernel_ns / 1e6 / MINUTE_MS;
    result->native_cpus =
        (double)(world->engines_cpu_ns + world->daemon_cpu_ns - native_ns) /
        1e6 / MINUTE_MS;
}

SimSharing sim_share(SimWorld *world, const unsigned *gibs, size_t count,
                     unsigned supply_percent)
{
    g_autofree SimVm **vms = NULL;
    SimSharing result = { .fair_after_s = -1 };
    uint64_t supply = 0, demotions;
    int64_t start_ms = world->now_ms;

    for (size_t i = 0; i < count; i++) {
        supply += gibs[i] * SIM_FRAMES_PER_GIB * supply_percent / 100;
    }
    world->host.nodes[0].free_huge = supply;
    for (unsigned node = 0; node < FAKE_NODES; node++) {
        populate_node(world, node, gibs, count);
    }
    vms = g_memdup2(world->vms->pdata, count * sizeof(SimVm *));
    result.first_error = worst_error(vms, count);

    for (int turn = 1;
         turn <= TURNS || (result.fair_after_s < 0 && turn <= MAX_TURNS);
         turn++) {
        double error;

        sim_run(world, turn == 3 ? 2000 : 5000);
        if (turn == 3) {
            result.newcomer_huge = start_newcomer(world, 1);
        }
        error = worst_error(vms, count);
        if (turn == TURNS) {
            result.error = error;
        }
        if (error <= 0.05 && result.fair_after_s < 0) {
            result.fair_after_s = seconds_since(world, start_ms);
        }
    }
    demotions = demotions_of(vms, count);
    result.moved_gib = (double)demotions / SIM_FRAMES_PER_GIB;
    sim_run(world, MINUTE_MS);
    result.moving =
        (double)(demotions_of(vms, count) - demotions) / (double)supply;
    result.lost = 1 - (double)held_by(vms, count) / (double)supply;

    sim_run(world, 2 * MINUTE_MS);
    measure_cost(world, &result);
    for (guint i = count; i < world->vms->len; i++) {
        const SimVm *vm = world->vms->pdata[i];

        result.others_touched += vm->budgets_granted + vm->process.thp_blocks +
                                 vm->round.status.report.demotions;
    }
    return result;
}
