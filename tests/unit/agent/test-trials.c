/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Huge pages that are split on trial, for a host that is short of memory */
#include "guest.h"
#include "policy/trial.h"

#define RANGES 200

/* Returns how many huge pages were split in ten minutes. */
static unsigned run_trials(VhpGuest guest, uint16_t used_pages)
{
    struct vh_agent_range survey[RANGES];
    VhpTracker tracker = { 0 };
    VhpTrials trials = { 0 };
    unsigned splits = 0;

    fill_survey(survey, RANGES, 1, 0);
    for (size_t i = 0; i < RANGES; i++) {
        survey[i].flags = VH_RANGE_HUGE;
    }
    sample(&tracker, survey, RANGES, 3);
    for (; guest.now_ms < 600000; guest.now_ms += 2000) {
        uint32_t wanted = vhp_trials_review(&trials, &guest, &tracker);
        VhpQueue queue = vhp_queue_trials(&guest, &tracker);

        for (size_t i = 0; i < MIN(wanted, queue.count); i++, splits++) {
            VhpRange *range = queue.turns[i].range;

            vhp_trial_begin(&trials, queue.turns[i].process, range,
                            guest.now_ms);
            survey[range - tracker.ranges].flags = 0;
            survey[range - tracker.ranges].used = used_pages;
            /* Linux 6.12 frees the pages that hold only zeros. */
            survey[range - tracker.ranges].mapped = VHP_RANGE_PAGES - 32;
        }
        vhp_queue_clear(&queue);
        sample(&tracker, survey, RANGES, 1);
    }
    for (size_t i = 0; i < RANGES; i++) {
        VhpRangeVerdict verdict =
            vhp_judge_promotion(&guest, tracker.processes, &tracker.ranges[i]);

        if (verdict != VHP_RANGE_VERDICT_HUGE) {
            g_assert_cmpint(verdict, ==,
                            used_pages == VHP_RANGE_PAGES ?
                                VHP_RANGE_VERDICT_PROMOTE :
                                VHP_RANGE_VERDICT_HOST_SAVES);
        }
    }
    vhp_tracker_clear(&tracker);
    return splits;
}

static void test_trials_go_on_only_while_they_pay(void)
{
    VhpGuest guest = usual_guest();

    guest.driver_flags = VH_STATE_HOST_SAVING;
    g_assert_cmpuint(run_trials(guest, 32), ==, 0);

    guest.driver_flags |= VH_STATE_HOST_SHORT;
    g_assert_cmpuint(run_trials(guest, 32), ==, RANGES);
    g_assert_cmpuint(run_trials(guest, VHP_RANGE_PAGES), <=, 8);

    guest.thp_always = true;
    g_assert_cmpuint(run_trials(guest, 32), ==, 0);
    guest.thp_always = false;
    guest.rules.trial_splits = 0;
    g_assert_cmpuint(run_trials(guest, 32), ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/trials/pay", test_trials_go_on_only_while_they_pay);
    return g_test_run();
}
