/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which step is chosen. tests/avocado/advice*.py shows that each one helps. */
#include <glib.h>

#include "policy/next-step.h"

#define MIB (UINT64_C(1) << 20)

typedef struct Case {
    VhpLinkReport report;
    VhpVmFacts vm;
    VhpHostFacts host;
} Case;

/* A guest with the driver, and a third of its memory in use unbacked */
static Case usual(void)
{
    return (Case){
        .report = {
            .flags = VHP_REPORT_F_DRIVER |
                     VHP_REPORT_F_PROMOTE,
            .heat_source = VHP_HEAT_SOURCE_GUEST,
            .own_budget = VHP_LINK_NONE,
            .frames = 1024,
            .backed_bytes = 1200 * MIB,
            .unbacked_bytes = 600 * MIB,
        },
        .vm = { .trusts_guest = true },
        .host = { .can_observe = true, .max_unmerged_percent = 100 },
    };
}

#define assert_step(c, expected)                                               \
    g_assert_cmpstr(vhp_next_step(&(c).report, &(c).vm, &(c).host).id, ==,     \
                    expected)

static void test_no_step_where_none_helps(void)
{
    Case c = usual();

    c.report.state = VHP_STATE_PROMOTING;
    assert_step(c, NULL);
    c.report.state = VHP_STATE_PAUSED;
    assert_step(c, NULL);

    /* No budget brings back what is in a balloon or in swap. */
    c.report.unbacked_sparse_bytes = 400 * MIB;
    c.report.unbacked_discarded_bytes = 300 * MIB;
    c.report.unbacked_swapped_bytes = 200 * MIB;
    c.report.own_budget = 600;
    c.report.state = VHP_STATE_CAPPED;
    assert_step(c, NULL);
    g_assert_cmpuint(vhp_avoidable_bytes(&c.report), ==, 0);

    c.report.unmanaged[VHP_OBSTACLE_OUT_OF_STEP] = 32;
    assert_step(c, NULL);
    c.report.unmanaged[VHP_OBSTACLE_OUT_OF_STEP] = 512;
    assert_step(c, "out-of-step");
}

static void test_the_largest_cause_with_a_step_wins(void)
{
    Case c = usual();

    c.report.unbacked_sparse_bytes = 350 * MIB;
    c.report.unbacked_no_memory_bytes = 50 * MIB;
    assert_step(c, NULL);
    c.report.unbacked_no_memory_bytes = 100 * MIB;
    assert_step(c, "free-memory");
    c.report.flags |= VHP_REPORT_F_CGROUP_TIGHT;
    assert_step(c, "raise-cgroup-limit");
    c.report.unbacked_ksm_bytes = 150 * MIB;
    assert_step(c, "merge-off-property");
    c.report.flags |= VHP_REPORT_F_LIMITS_HIDDEN;
    assert_step(c, "allow-reading");
}

static void test_a_share_is_raised_where_it_comes_from(void)
{
    Case c = usual();

    c.report.state = VHP_STATE_CAPPED;
    assert_step(c, NULL);
    c.vm.on_scarce_node = true;
    assert_step(c, "free-huge-pages");
    c.vm = (VhpVmFacts){ .budget_source = VHP_SOURCE_SHARE };
    c.host.has_limit = true;
    assert_step(c, "raise-limit");
    c.report.flags |= VHP_REPORT_F_CGROUP_FULL;
    assert_step(c, "raise-cgroup-limit");
}

static void test_ksm_without_heat(void)
{
    Case c = usual();

    c.report.flags &= ~VHP_REPORT_F_DRIVER;
    c.report.heat_source = VHP_HEAT_SOURCE_NONE;
    c.report.carrier = VHP_CARRIER_LAUNCHER;
    c.report.unbacked_ksm_bytes = 600 * MIB;
    c.report.mergeable = c.report.frames;
    c.host.can_observe = false;
    g_assert_cmpuint(vhp_avoidable_bytes(&c.report), ==, 600 * MIB);
    assert_step(c, "add-port");
    c.report.flags |= VHP_REPORT_F_PORT;
    assert_step(c, "install-driver");
    c.vm.trusts_guest = false;
    assert_step(c, "merge-off-override");
    c.host.observer_step = VHP_STEP_ENABLE_OBSERVER;
    assert_step(c, "enable-observer");

    c.report.merge = VHP_MERGE_ALL;
    g_assert_cmpuint(vhp_avoidable_bytes(&c.report), ==, 0);
    assert_step(c, "merge-off-override");
    c.host.can_observe = true;
    assert_step(c, "merge-cold-override");
}

static void test_an_old_engine(void)
{
    Case c = usual();

    c.vm.outdated = true;
    c.report.flags &= ~VHP_REPORT_F_DRIVER;
    c.report.state = VHP_STATE_NO_DRIVER;
    c.report.unbacked_sparse_bytes = 600 * MIB;
    assert_step(c, "upgrade-engine");

    /* An engine that cannot read its page tables has no figures of memory. */
    c.report = (VhpLinkReport){ .state = VHP_STATE_CAPPED,
                                .own_budget = 8,
                                .host_huge = VHP_LINK_NONE };
    assert_step(c, "budget-property");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/next-step/none", test_no_step_where_none_helps);
    g_test_add_func("/next-step/largest",
                    test_the_largest_cause_with_a_step_wins);
    g_test_add_func("/next-step/share",
                    test_a_share_is_raised_where_it_comes_from);
    g_test_add_func("/next-step/heat", test_ksm_without_heat);
    g_test_add_func("/next-step/old", test_an_old_engine);
    return g_test_run();
}
