/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A VM's plan, carried out on a host that always obliges */
#include "frames.h"
#include "engine/policy/plan.h"

#define FRAMES 300
#define NODES 3

typedef struct Vm {
    VhpContext context;
    VhpPlan plan;
    VhpFrame frames[FRAMES];
} Vm;

static void recount(Vm *vm, VhpFrame *frame)
{
    vhp_plan_count(&vm->plan, frame->finding, -1);
    classify(frame, &vm->context);
    vhp_plan_count(&vm->plan, frame->finding, 1);
}

static void survey(Vm *vm)
{
    vhp_plan_begin(&vm->plan);
    for (int i = 0; i < FRAMES; i++) {
        recount(vm, &vm->frames[i]);
        vhp_plan_offer(&vm->plan, &vm->frames[i]);
    }
}

static Vm *random_vm(GRand *rand)
{
    Vm *vm = g_new0(Vm, 1);

    vm->context = plain_context();
    vhp_plan_init(&vm->plan);
    vm->plan.may_demote = true;
    for (int i = 0; i < FRAMES; i++) {
        vm->frames[i] = random_frame(rand, &vm->context);
        vm->frames[i].node = i % NODES;
        vm->frames[i].finding = (VhpFinding){ 0 };
    }
    survey(vm);
    return vm;
}

static unsigned run_round(Vm *vm)
{
    unsigned steps = 0;
    VhpStep step;

    survey(vm);
    for (; vhp_plan_next(&vm->plan, &vm->context, 0, &step); steps++) {
        if (step.victim) {
            g_assert_cmpint(step.victim->host, ==, VHP_HOST_HUGE);
            step.victim->host = VHP_HOST_BASE;
            recount(vm, step.victim);
        }
        if (step.candidate) {
            g_assert_true(vhp_plan_room(&vm->plan, step.candidate->node));
            step.candidate->host = VHP_HOST_HUGE;
            recount(vm, step.candidate);
        }
    }
    return steps;
}

static void assert_nothing_to_gain(const Vm *vm, const VhpFrame *frame)
{
    if (frame->finding.verdict != VHP_VERDICT_PROMOTE) {
        return;
    }
    g_assert_false(vhp_plan_room(&vm->plan, frame->node));
    for (int i = frame->node; i < FRAMES; i += NODES) {
        g_assert_false(
            vm->frames[i].host == VHP_HOST_HUGE &&
            vhp_frame_displaces(frame, &vm->frames[i], &vm->context));
    }
}

static void test_settles_within_budgets(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(SEED);

    for (int trial = 0; trial < 200; trial++) {
        g_autofree Vm *vm = random_vm(rand);
        unsigned steps = 0, more;

        if (g_rand_boolean(rand)) {
            vm->plan.own_budget = g_rand_int_range(rand, 0, FRAMES / 2);
        }
        for (int node = 0; node < NODES; node++) {
            if (g_rand_boolean(rand)) {
                vhp_plan_set_budget(&vm->plan, node,
                                    g_rand_int_range(rand, 0, 60),
                                    VHP_LINK_NONE);
            }
        }

        while ((more = run_round(vm))) {
            steps += more;
            g_assert_cmpuint(steps, <=, FRAMES);
        }
        g_assert_false(vhp_plan_over_budget(&vm->plan));
        g_assert_cmpuint(vm->plan.held, <=, vhp_plan_budget(&vm->plan));
        for (int i = 0; i < FRAMES; i++) {
            assert_nothing_to_gain(vm, &vm->frames[i]);
        }
    }
}

static void test_locked_memory_is_not_demoted(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(SEED);
    g_autofree Vm *vm = random_vm(rand);

    vm->plan.own_budget = 10;
    vm->plan.may_demote = false;
    g_assert_cmpuint(run_round(vm), ==, 0);
}

static void test_stuck_pages_are_left_alone(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(SEED);
    g_autofree Vm *vm = random_vm(rand);

    vm->plan.own_budget = 10;
    g_assert_false(vhp_plan_irrevocable(&vm->plan));
    for (int i = 0; i < FRAMES; i++) {
        vm->frames[i].stuck = true;
        vm->frames[i].tried_at_s = vm->context.now_s;
    }
    g_assert_cmpuint(run_round(vm), ==, 0);
    g_assert_true(vhp_plan_irrevocable(&vm->plan));
    vm->context.now_s += 60;
    g_assert_cmpuint(run_round(vm), >, 0);
}

/* A VM at its budget gets the same huge pages, whatever KSM has split. */
static void test_budget_hides_what_ksm_found(void)
{
    for (int host = VHP_HOST_BASE; host <= VHP_HOST_HUGE; host++) {
        g_autofree Vm *vm = g_new0(Vm, 1);
        VhpFrame *secret = &vm->frames[0], *lukewarm = &vm->frames[1];

        vm->context = plain_context();
        vm->context.ksm_active = true;
        vhp_plan_init(&vm->plan);
        vm->plan.may_demote = true;
        vm->plan.own_budget = 1;
        *secret =
            resident_frame(&vm->context, host, VHP_GUEST_HUGE, VHP_HEAT_COLD);
        secret->ksm = VHP_KSM_SHOWN;
        *lukewarm =
            resident_frame(&vm->context, VHP_HOST_BASE, VHP_GUEST_HUGE, 8);
        secret->finding = lukewarm->finding = (VhpFinding){ 0 };
        run_round(vm);
        g_assert_cmpint(lukewarm->host, ==, VHP_HOST_HUGE);
    }
}

static void test_starved_node_waits_for_a_hand_over(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(SEED);
    g_autofree Vm *vm = random_vm(rand);

    for (int node = 0; node < NODES; node++) {
        vhp_plan_set_budget(&vm->plan, node, 90, VHP_LINK_NONE);
        vhp_backoff_fail(&vm->plan.nodes[node].swap_backoff, 0);
        vhp_backoff_fail(&vm->plan.nodes[node].starved, 0);
    }
    g_assert_cmpuint(run_round(vm), ==, 0);
    vhp_plan_set_budget(&vm->plan, 1, 91, VHP_LINK_NONE);
    g_assert_cmpuint(run_round(vm), >, 0);
}

static void test_blocking_thp(void)
{
    g_autofree VhpPlan *plan = g_new(VhpPlan, 1);

    vhp_plan_init(plan);
    plan->frames = plan->nodes[0].frames = 4096;
    g_assert_false(vhp_plan_nodes_near_budget(plan, true));

    plan->own_budget = 1000;
    plan->held = plan->nodes[0].held = 850;
    g_assert_false(vhp_plan_nodes_near_budget(plan, false));
    g_assert_true(vhp_plan_nodes_near_budget(plan, true));
    plan->held = plan->nodes[0].held = 880;
    g_assert_true(vhp_plan_nodes_near_budget(plan, false));

    plan->own_budget = plan->frames;
    g_assert_false(vhp_plan_nodes_near_budget(plan, true));
    vhp_plan_set_budget(plan, 0, 900, VHP_LINK_NONE);
    g_assert_true(vhp_plan_nodes_near_budget(plan, false));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/plan/settles", test_settles_within_budgets);
    g_test_add_func("/plan/locked", test_locked_memory_is_not_demoted);
    g_test_add_func("/plan/stuck", test_stuck_pages_are_left_alone);
    g_test_add_func("/plan/ksm-secret", test_budget_hides_what_ksm_found);
    g_test_add_func("/plan/starved", test_starved_node_waits_for_a_hand_over);
    g_test_add_func("/plan/blocking-thp", test_blocking_thp);
    return g_test_run();
}
