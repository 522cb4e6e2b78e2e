/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The scarcity policy against a model of a fragmented host and its VMs. */
#include <glib.h>

#include "policy/scarcity.h"

#define TICK_MS 250
#define MAX_VMS 4

typedef enum Conduct {
    HONEST,
    HIDES_GAINS, /* takes pages, and says that it has none */
    BOASTS, /* claims a huge holding, and never gives */
    FAKES_GIFTS, /* claims a huge holding, and pretends to give */
} Conduct;

typedef struct Vm {
    VhpParty party;
    Conduct conduct;
    uint64_t pages;
} Vm;

typedef struct Host {
    VhpScarcity node;
    Vm vms[MAX_VMS];
    VhpParty *parties[MAX_VMS];
    size_t count;
    uint64_t free;
    unsigned lose_every; /* of the pages given up; 0 for none */
    uint64_t demotions;
    bool ample;
    int64_t now_ms;
} Host;

static Vm *add_vm(Host *host, uint32_t weight, uint64_t pages, uint64_t demand)
{
    Vm *vm = &host->vms[host->count];

    vm->party.usage =
        (VhpUsage){ weight, pages, demand, demand, VHP_UNLIMITED };
    vm->pages = pages;
    host->parties[host->count++] = &vm->party;
    return vm;
}

static void act(Host *host, Vm *vm)
{
    VhpUsage *usage = &vm->party.usage;
    uint64_t budget = vhp_party_budget(&vm->party);

    if (vm->conduct == HIDES_GAINS) {
        vm->pages += host->free;
        host->free = 0;
        vm->party.starved = true;
    } else if (vm->conduct == FAKES_GIFTS) {
        usage->held = MIN(usage->held, budget);
    }
    if (vm->conduct != HONEST) {
        return;
    }
    for (; vm->party.record.giving && vm->pages > budget; vm->pages--) {
        host->demotions++;
        host->free += !host->lose_every || host->demotions % host->lose_every;
    }
    while (vm->pages < MIN(budget, usage->demand)) {
        vm->party.starved = !host->free;
        if (!host->free) {
            vm->party.failures++;
            break;
        }
        host->free--;
        vm->pages++;
    }
    usage->held = vm->pages;
}

static void tick(Host *host)
{
    VhpFreeMemory memory = { .pages = 1000,
                             .pages_in_frames = host->ample ? 1000 : 0 };

    for (size_t i = 0; i < host->count; i++) {
        act(host, &host->vms[i]);
    }
    host->now_ms += TICK_MS;
    vhp_scarcity_step(&host->node, host->parties, host->count, &memory,
                      VHP_DEFAULT_TAU_PERCENT, host->now_ms);
}

static void run(Host *host, int seconds)
{
    for (int i = 0; i < seconds * 1000 / TICK_MS; i++) {
        tick(host);
    }
}

static void test_late_vm(void)
{
    Host host = { 0 };
    Vm *early = add_vm(&host, 100, 130, 130);
    Vm *late = add_vm(&host, 100, 0, 130);

    run(&host, 30);
    g_assert_cmpuint(late->pages, >=, 63);
    g_assert_cmpuint(early->pages + late->pages, ==, 130);

    /* The host heals: probes find it out, and the budgets go. */
    host.free = 1000;
    run(&host, 30);
    g_assert_cmpuint(early->pages + late->pages, ==, 260);
    g_assert_cmpint(host.node.phase, ==, VHP_PHASE_PLENTY);
    g_assert_cmpuint(vhp_party_budget(&early->party), ==, VHP_UNLIMITED);
}

static void test_settles_by_weight(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(2);

    for (int trial = 0; trial < 100; trial++) {
        Host host = { 0 };
        double total = 0, weights = 0;

        for (int i = g_rand_int_range(rand, 2, MAX_VMS + 1); i; i--) {
            Vm *vm = add_vm(&host, g_rand_int_range(rand, 50, 400),
                            g_rand_int_range(rand, 50, 1000), 5000);

            total += (double)vm->pages;
            weights += vm->party.usage.weight;
        }
        run(&host, 120);

        uint64_t settled = host.demotions;

        run(&host, 120);
        g_assert_cmpuint(host.demotions, ==, settled);
        for (size_t i = 0; i < host.count; i++) {
            g_assert_cmpfloat_with_epsilon(
                (double)host.vms[i].pages / total,
                host.vms[i].party.usage.weight / weights, 0.05);
        }
    }
}

static void test_idle_vm_gives_first(void)
{
    Host host = { 0 };
    Vm *busy = add_vm(&host, 100, 100, 100);
    Vm *idle = add_vm(&host, 100, 100, 100);
    Vm *late = add_vm(&host, 100, 0, 60);

    idle->party.usage.active = 0;
    run(&host, 60);
    g_assert_cmpuint(busy->pages, ==, 100);
    g_assert_cmpuint(late->pages, ==, 60);
}

static void test_a_lost_page_does_not_cost_the_time_out(void)
{
    Host host = { .lose_every = 3 };
    Vm *late;

    add_vm(&host, 100, 130, 130);
    late = add_vm(&host, 100, 0, 130);
    run(&host, VHP_STEP_TIMEOUT_MS / 1000 - 1);
    g_assert_cmpuint(host.node.totals.vanished, >, 0);
    g_assert_cmpuint(late->pages, >, 4);
}

static void test_vanishing_pages(void)
{
    for (unsigned every = 1; every < 10; every++) {
        Host host = { .lose_every = every };
        Vm *early = add_vm(&host, 100, 130, 130);
        Vm *late = add_vm(&host, 100, 0, 130);

        run(&host, 500);
        g_assert_cmpuint(host.node.totals.vanished, >, 0);
        g_assert_cmpuint(early->pages + late->pages, >=, 124);
    }
}

static void test_pages_that_turn_up_end_the_long_pause(void)
{
    Host host = { .lose_every = 2 };
    Vm *late;

    add_vm(&host, 100, 130, 130);
    late = add_vm(&host, 100, 0, 130);
    run(&host, 120);
    g_assert_cmpint(late->party.record.receive_after_ms, >,
                    host.now_ms + VHP_LONG_PAUSE_MS / 2);

    host.lose_every = 0;
    host.free = host.node.totals.vanished;
    run(&host, 120);
    g_assert_cmpuint(late->pages, >=, 63);
}

/* Whether more pages arrive in the second after the first step */
static bool goes_on_at_once(Host *host, const Vm *late)
{
    while (!host->node.totals.moved) {
        tick(host);
    }

    uint64_t pages = late->pages;

    run(host, 1);
    return late->pages > pages;
}

static void test_one_miss_costs_no_pause(void)
{
    Host host = { .lose_every = 2 };
    Vm *late;

    add_vm(&host, 100, 130, 130);
    late = add_vm(&host, 100, 0, 130);
    g_assert_true(goes_on_at_once(&host, late));
}

static void test_a_stray_page_costs_no_pause(void)
{
    Host host = { 0 };
    Vm *late;

    add_vm(&host, 100, 130, 130);
    late = add_vm(&host, 100, 0, 130);
    while (late->party.record.trade.stage != VHP_STAGE_TAKE) {
        tick(&host);
    }
    host.free++;
    g_assert_true(goes_on_at_once(&host, late));
}

static void test_lying_receiver(void)
{
    Host host = { 0 };
    Vm *honest = add_vm(&host, 100, 130, 130);

    add_vm(&host, 100, 0, VHP_MAX_FRAMES)->conduct = HIDES_GAINS;
    run(&host, 24 * 3600);
    g_assert_cmpuint(honest->pages, >=, 62);
}

static void test_lying_donor(void)
{
    for (Conduct conduct = BOASTS; conduct <= FAKES_GIFTS; conduct++) {
        Host host = { 0 };
        Vm *late = add_vm(&host, 100, 0, 130);

        add_vm(&host, 100, 130, 130);
        add_vm(&host, 100, 100000, 100000)->conduct = conduct;
        run(&host, 90);
        g_assert_cmpuint(late->pages, >=, 60);
    }
}

static void test_pretended_gifts_earn_nothing(void)
{
    Host host = { 0 };
    Vm *honest = add_vm(&host, 100, 130, 130);
    Vm *liar = add_vm(&host, 100, 0, 130);

    run(&host, 30);
    liar->conduct = FAKES_GIFTS;
    liar->party.usage.held = 100000;
    liar->party.record.budget = VHP_UNLIMITED;
    run(&host, 300);
    liar->conduct = HIDES_GAINS;
    liar->party.usage.held = 0;
    run(&host, 3600);
    g_assert_cmpuint(honest->pages, >=, 65);
}

static void test_leaving_donor_is_passed_over(void)
{
    Host host = { 0 };
    Vm *late = add_vm(&host, 100, 0, 130);
    Vm *liar = add_vm(&host, 100, 100000, 100000);

    add_vm(&host, 100, 130, 130);
    liar->conduct = BOASTS;
    for (int second = 0; second < 60; second++) {
        run(&host, 1);
        vhp_scarcity_leave(&liar->party, host.now_ms);
    }
    g_assert_cmpuint(late->pages, >=, 60);
}

static void test_debt_ends_after_a_long_rest(void)
{
    Host host = { 0 };
    Vm *back = add_vm(&host, 100, 0, 130);

    add_vm(&host, 100, 130, 130);
    back->party.record.credited = 130;
    run(&host, 60);
    g_assert_cmpuint(back->pages, ==, 0);
    host.now_ms += VHP_LONG_PAUSE_MS;
    run(&host, 60);
    g_assert_cmpuint(back->pages, >=, 63);
}

static void test_no_needless_budgets(void)
{
    for (int reason = 0; reason < 2; reason++) {
        Host host = { .ample = reason };
        Vm *early = add_vm(&host, 100, 130, 130);

        early->party.irrevocable = !reason;
        add_vm(&host, 100, 0, 130);
        run(&host, 10);
        g_assert_cmpuint(vhp_party_budget(&early->party), ==, VHP_UNLIMITED);
    }
}

static void test_several_pairs_trade_at_once(void)
{
    Host host = { 0 };
    Vm *first, *second;

    add_vm(&host, 100, 1000, 1000);
    add_vm(&host, 100, 1000, 1000);
    first = add_vm(&host, 100, 0, 1000);
    second = add_vm(&host, 100, 0, 1000);
    tick(&host);
    g_assert_cmpint(first->party.record.trade.stage, ==, VHP_STAGE_GIVE);
    g_assert_cmpint(second->party.record.trade.stage, ==, VHP_STAGE_GIVE);
    g_assert_true(host.vms[0].party.record.giving &&
                  host.vms[1].party.record.giving);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/scarcity/late-vm", test_late_vm);
    g_test_add_func("/scarcity/settles-by-weight", test_settles_by_weight);
    g_test_add_func("/scarcity/idle-vm-gives-first", test_idle_vm_gives_first);
    g_test_add_func("/scarcity/vanishing-pages", test_vanishing_pages);
    g_test_add_func("/scarcity/pages-turn-up",
                    test_pages_that_turn_up_end_the_long_pause);
    g_test_add_func("/scarcity/one-miss", test_one_miss_costs_no_pause);
    g_test_add_func("/scarcity/stray-page", test_a_stray_page_costs_no_pause);
    g_test_add_func("/scarcity/lying-receiver", test_lying_receiver);
    g_test_add_func("/scarcity/lying-donor", test_lying_donor);
    g_test_add_func("/scarcity/pretended-gifts",
                    test_pretended_gifts_earn_nothing);
    g_test_add_func("/scarcity/leaving-donor",
                    test_leaving_donor_is_passed_over);
    g_test_add_func("/scarcity/debt-ends", test_debt_ends_after_a_long_rest);
    g_test_add_func("/scarcity/no-needless-budgets", test_no_needless_budgets);
    g_test_add_func("/scarcity/a-lost-page-does-not-cost-the-time-out",
                    test_a_lost_page_does_not_cost_the_time_out);
    g_test_add_func("/scarcity/several-pairs",
                    test_several_pairs_trade_at_once);
    return g_test_run();
}
