/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Verdicts, queues, the tracker and the reserve of frames */
#include "guest.h"
#include "policy/reserve.h"
#include "policy/schedule.h"
#include "policy/supply.h"

#define RANGES 64

typedef struct Fixture {
    VhpGuest guest;
    VhpTracker tracker;
    struct vh_agent_range seen[RANGES];
} Fixture;

static void set_up(Fixture *f, gconstpointer unused)
{
    f->guest = usual_guest();
    fill_survey(f->seen, RANGES, 1, 0);
}

static void tear_down(Fixture *f, gconstpointer unused)
{
    vhp_tracker_clear(&f->tracker);
}

static void watch(Fixture *f, int samples)
{
    sample(&f->tracker, f->seen, RANGES, samples);
}

#define assert_verdict(f, index, name)                                         \
    g_assert_cmpstr(vhp_range_verdict_text(vhp_judge_promotion(                \
                        &(f)->guest, (f)->tracker.processes,                   \
                        (f)->tracker.ranges + index)),                         \
                    ==, vhp_range_verdict_text(VHP_RANGE_VERDICT_##name))

static void test_use(Fixture *f, gconstpointer unused)
{
    f->seen[1].used = 0;
    f->seen[2].used = 1;
    watch(f, 1);
    assert_verdict(f, 0, UNUSED);
    watch(f, 1);
    assert_verdict(f, 0, PROMOTE);
    assert_verdict(f, 1, UNUSED);
    assert_verdict(f, 2, UNUSED);

    f->guest.estimator.cost_ns[VHP_OP_PROMOTE] = 100000000;
    assert_verdict(f, 0, COSTLY);
    watch(f, 8);
    assert_verdict(f, 0, PROMOTE);

    f->seen[0].used = 0;
    watch(f, 2);
    assert_verdict(f, 0, UNUSED);
}

static void test_permission(Fixture *f, gconstpointer unused)
{
    f->seen[1].flags = VH_RANGE_FORBIDDEN;
    f->seen[2].foreign = 1;
    f->seen[3].flags = VH_RANGE_ADVISED;
    f->seen[4].flags = VH_RANGE_HUGE;
    f->seen[5].flags = VH_RANGE_LOCKED;
    f->seen[6].flags = VH_RANGE_SPREAD;
    watch(f, 3);
    assert_verdict(f, 5, LOCKED);
    assert_verdict(f, 6, SPREAD);
    assert_verdict(f, 1, FORBIDDEN);
    assert_verdict(f, 2, FOREIGN);
    assert_verdict(f, 4, HUGE);

    f->tracker.processes->promote = VHP_SCOPE_OFF;
    assert_verdict(f, 3, SWITCHED_OFF);
    f->tracker.processes->promote = VHP_SCOPE_ALL;
    f->guest.rules.promote = VHP_SCOPE_ADVISED;
    assert_verdict(f, 0, NOT_ADVISED);
    assert_verdict(f, 3, PROMOTE);
    vhp_backoff_fail(&f->tracker.ranges[3].backoff, f->guest.now_ms);
    assert_verdict(f, 3, WAITING);
    f->guest.level = VHP_GUEST_TIGHT;
    assert_verdict(f, 3, PRESSURE);
    f->guest.may_defrag = false;
    assert_verdict(f, 3, NO_DEFRAG);
    f->guest.thp_enabled = false;
    assert_verdict(f, 3, SWITCHED_OFF);
}

static void test_preallocation(Fixture *f, gconstpointer unused)
{
    f->seen[0].mapped = 256;
    f->seen[1].mapped = 257;
    f->seen[2].mapped = 461;
    watch(f, 1);
    f->seen[3].mapped = 400;
    watch(f, 2);
    f->guest.fmfi_permille = 500;
    assert_verdict(f, 0, SPARSE);
    assert_verdict(f, 1, PREALLOCATE);
    assert_verdict(f, 3, SHRUNK);

    f->guest.fmfi_permille = 501;
    assert_verdict(f, 1, FRAGMENTED);
    assert_verdict(f, 2, PROMOTE);

    f->guest.rules.bloat_percent = 0;
    assert_verdict(f, 2, BLOAT);
    assert_verdict(f, 4, PROMOTE);
}

/* Also over many surveys, in which the filled holes look like any page */
static void test_bloat_is_bounded(Fixture *f, gconstpointer unused)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int run = 0; run < 50; run++) {
        uint64_t own = 0, all = 0;

        f->guest.rules.bloat_percent = g_rand_int_range(random, 1, 20);
        vhp_tracker_clear(&f->tracker);
        fill_survey(f->seen, RANGES, 1, 0);
        for (int i = 0; i < RANGES; i++) {
            own += f->seen[i].mapped = g_rand_int_range(random, 128, 513);
        }
        for (int round = 0; round < 6; round++) {
            watch(f, 1);
            for (int i = 0; i < RANGES; i++) {
                VhpRange *range = &f->tracker.ranges[i];

                if (vhp_range_verdict_promotes(vhp_judge_promotion(
                        &f->guest, f->tracker.processes, range))) {
                    vhp_range_promoted(f->tracker.processes, range);
                    f->seen[i] = range->seen;
                }
            }
        }
        for (int i = 0; i < RANGES; i++) {
            all += f->seen[i].mapped;
        }
        g_assert_cmpuint(all, >, own);
        g_assert_cmpuint((all - own) * 100, <=,
                         own * f->guest.rules.bloat_percent);
    }
}

static void test_exec_and_absence(Fixture *f, gconstpointer unused)
{
    watch(f, 3);
    sample(&f->tracker, NULL, 0, 1);
    assert_verdict(f, 0, GONE);
    watch(f, 1);
    assert_verdict(f, 0, PROMOTE);

    /* The same PID and addresses in a new space inherit nothing. */
    for (int i = 0; i < RANGES; i++) {
        f->seen[i].space++;
    }
    watch(f, 1);

    VhpQueue queue = vhp_queue_promotions(&f->guest, &f->tracker);

    g_assert_cmpuint(queue.count, ==, 0);
    vhp_queue_clear(&queue);
    watch(f, 3);
    g_assert_cmpuint(f->tracker.count, ==, 1);
    g_assert_cmpuint(f->tracker.range_count, ==, RANGES);
}

static void test_type2_first(Fixture *f, gconstpointer unused)
{
    f->guest.driver_flags = VH_STATE_PLACING;
    f->seen[40].on_host_huge = 512;
    f->seen[20].on_host_huge = 300;
    f->seen[0].used = 16;
    watch(f, 3);

    VhpQueue queue = vhp_queue_promotions(&f->guest, &f->tracker);

    g_assert_true(queue.turns[0].range == &f->tracker.ranges[40]);
    g_assert_true(queue.turns[1].range == &f->tracker.ranges[20]);
    g_assert_true(queue.turns[RANGES - 1].range == &f->tracker.ranges[0]);
    vhp_queue_clear(&queue);
}

static void test_frames_are_waited_for(Fixture *f, gconstpointer unused)
{
    VhpSupply supply = { 0 };
    unsigned promoted = 0;

    f->seen[1].flags = VH_RANGE_FRAME_READY;
    for (int i = 2; i < RANGES; i++) {
        f->seen[i].on_host_huge = 512;
    }
    watch(f, 3);
    g_assert_true(vhp_supply_take(&supply, &f->guest, f->tracker.ranges));
    f->guest.driver_flags = VH_STATE_PLACING | VH_STATE_HOST_PROMOTING;
    g_assert_true(vhp_supply_take(&supply, &f->guest, f->tracker.ranges));

    f->guest.driver_flags = VH_STATE_PLACING;
    for (int round = 0; round < 3; round++) {
        vhp_supply_begin(&supply, &f->tracker, 0);
        for (int i = 0; i < RANGES; i++) {
            VhpRange *range = &f->tracker.ranges[i];

            if (!vhp_range_huge(range) &&
                vhp_supply_take(&supply, &f->guest, range)) {
                vhp_range_promoted(f->tracker.processes, range);
                promoted++;
            }
        }
    }
    g_assert_false(vhp_range_huge(&f->tracker.ranges[0]));
    g_assert_cmpuint(promoted, ==, 1 + 8);
}

static unsigned take_new_frames(VhpSupply *supply, const Fixture *f)
{
    unsigned taken = 0;

    while (vhp_supply_take(supply, &f->guest, f->tracker.ranges)) {
        g_assert_cmpuint(++taken, <, 1000);
    }
    return taken;
}

static void test_new_frames_are_rationed(Fixture *f, gconstpointer unused)
{
    VhpSupply supply = { 0 };

    f->seen[1].flags = VH_RANGE_FRAME_BOOKED;
    watch(f, 3);
    f->guest.driver_flags = VH_STATE_RECYCLING;
    /* The driver may have free frames with host memory to offer. */
    g_assert_cmpuint(take_new_frames(&supply, f), ==, 0);
    vhp_supply_begin(&supply, &f->tracker, RANGES);
    g_assert_cmpuint(take_new_frames(&supply, f), ==, 16);

    for (int i = 0; i < 100; i++) {
        g_assert_true(
            vhp_supply_take(&supply, &f->guest, &f->tracker.ranges[1]));
    }
    g_assert_cmpuint(take_new_frames(&supply, f), ==, 3);
    f->guest.now_ms += 20000;
    g_assert_cmpuint(take_new_frames(&supply, f), ==, 2);
    f->guest.now_ms += 86400000;
    g_assert_cmpuint(take_new_frames(&supply, f), ==, 16);
}

static void test_shared_memory_heeds_settings(Fixture *f, gconstpointer unused)
{
    const uint16_t mounted = VH_RANGE_MOUNTED;
    const uint16_t never = VH_RANGE_MOUNTED | VH_RANGE_MOUNT_NEVER;
    const struct {
        VhpShmemMode mode;
        uint16_t flags;
        VhpRangeVerdict verdict;
    } cases[] = {
        { VHP_SHMEM_ALLOWED, 0, VHP_RANGE_VERDICT_PROMOTE },
        { VHP_SHMEM_ALLOWED, never, VHP_RANGE_VERDICT_MOUNT_OFF },
        { VHP_SHMEM_ALLOWED, VH_RANGE_SKEWED, VHP_RANGE_VERDICT_SKEWED },
        { VHP_SHMEM_ALLOWED, VH_RANGE_FORBIDDEN, VHP_RANGE_VERDICT_FORBIDDEN },
        { VHP_SHMEM_ALLOWED, VH_RANGE_PIECEMEAL, VHP_RANGE_VERDICT_REMAP },
        { VHP_SHMEM_NEVER, 0, VHP_RANGE_VERDICT_SHMEM_OFF },
        { VHP_SHMEM_NEVER, VH_RANGE_PIECEMEAL, VHP_RANGE_VERDICT_SHMEM_OFF },
        { VHP_SHMEM_NEVER, mounted, VHP_RANGE_VERDICT_PROMOTE },
        { VHP_SHMEM_DENY, mounted, VHP_RANGE_VERDICT_SHMEM_OFF },
        { VHP_SHMEM_FORCE, never, VHP_RANGE_VERDICT_PROMOTE },
    };

    /* That setting is for private memory. */
    f->guest.thp_enabled = false;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        f->guest.shmem = cases[i].mode;
        f->seen[0].flags = VH_RANGE_SHARED | cases[i].flags;
        watch(f, 3);
        g_assert_cmpint(vhp_judge_promotion(&f->guest, f->tracker.processes,
                                            f->tracker.ranges),
                        ==, cases[i].verdict);
    }
}

static unsigned turns_of_first(Fixture *f, size_t supply)
{
    VhpQueue queue = vhp_queue_promotions(&f->guest, &f->tracker);
    unsigned turns = 0;

    for (size_t i = 0; i < supply; i++) {
        turns += queue.turns[i].process == f->tracker.processes;
    }
    vhp_queue_clear(&queue);
    return turns;
}

static void test_weights(Fixture *f, gconstpointer unused)
{
    fill_survey(f->seen + RANGES / 2, RANGES / 2, 2, 0);
    watch(f, 3);
    g_assert_cmpuint(turns_of_first(f, 20), ==, 10);
    f->tracker.processes[1].weight = 300;
    g_assert_cmpuint(turns_of_first(f, 20), ==, 5);

    /* What a process holds counts against it, and four times if it is idle. */
    for (int i = 0; i < 4; i++) {
        f->seen[i].flags = VH_RANGE_HUGE;
        f->seen[i].on_host_huge = 512;
    }
    watch(f, 1);
    g_assert_cmpuint(turns_of_first(f, 20), ==, 8);
    for (int i = 0; i < 4; i++) {
        f->seen[i].used = 0;
    }
    watch(f, 8);
    g_assert_cmpuint(turns_of_first(f, 20), ==, 2);
}

static size_t count_splits(Fixture *f)
{
    VhpQueue queue = vhp_queue_splits(&f->guest, &f->tracker);
    size_t count = queue.count;

    vhp_queue_clear(&queue);
    return count;
}

static void test_splits(Fixture *f, gconstpointer unused)
{
    enum {
        MISALIGNED = 1,
        COLD,
        UNUSED,
        LOCKED,
        SHARED
    };
    const int order[] = { UNUSED, COLD, MISALIGNED };

    for (int i = 0; i < RANGES; i++) {
        f->seen[i].flags = VH_RANGE_HUGE;
        f->seen[i].on_host_huge = i == MISALIGNED ? 0 : 512;
    }
    f->seen[COLD].used = f->seen[LOCKED].used = f->seen[SHARED].used = 0;
    f->seen[LOCKED].flags |= VH_RANGE_LOCKED;
    f->seen[SHARED].foreign = 512;
    watch(f, 12);
    f->seen[UNUSED].zero = 300;
    vhp_range_inspected(&f->tracker.ranges[UNUSED], &f->seen[UNUSED]);

    f->guest.level = VHP_GUEST_TIGHT;
    g_assert_cmpuint(count_splits(f), ==, 0);

    /* Without swap, a split frees nothing but zero pages. */
    f->guest.level = VHP_GUEST_SHORT;
    g_assert_cmpuint(count_splits(f), ==, 1);
    f->guest.split_frees_zeros = false;
    g_assert_cmpuint(count_splits(f), ==, 0);
    f->guest.has_free_swap = true;

    VhpQueue queue = vhp_queue_splits(&f->guest, &f->tracker);

    g_assert_cmpuint(queue.count, ==, G_N_ELEMENTS(order));
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        g_assert_cmpint(queue.turns[i].range - f->tracker.ranges, ==, order[i]);
    }
    vhp_queue_clear(&queue);

    f->guest.level = VHP_GUEST_AMPLE;
    vhp_range_split(f->tracker.processes, &f->tracker.ranges[MISALIGNED], 0);
    assert_verdict(f, MISALIGNED, WAITING);
}

static void test_pressure(Fixture *f, gconstpointer unused)
{
    const struct {
        uint32_t available, stall_permille;
        VhpGuestLevel level;
    } steps[] = {
        { 60, 0, VHP_GUEST_AMPLE },  { 60, 500, VHP_GUEST_AMPLE },
        { 50, 9, VHP_GUEST_TIGHT },  { 50, 10, VHP_GUEST_SHORT },
        { 75, 10, VHP_GUEST_SHORT }, { 75, 0, VHP_GUEST_TIGHT },
        { 90, 10, VHP_GUEST_AMPLE },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        vhp_guest_note_memory(&f->guest,
                              (VhpGuestMemory){ steps[i].available, 1000, 0,
                                                steps[i].stall_permille });
        g_assert_cmpint(f->guest.level, ==, steps[i].level);
    }
    f->guest.rules.pressure_percent = 0;
    vhp_guest_note_memory(&f->guest, (VhpGuestMemory){ 0, 1000, 0, 500 });
    g_assert_cmpint(f->guest.level, ==, VHP_GUEST_AMPLE);
}

static void test_cgroup_limits(Fixture *f, gconstpointer unused)
{
    f->seen[1].mapped = 511;
    f->seen[2].flags = VH_RANGE_OTHER_CGROUP;
    watch(f, 3);
    f->tracker.processes->cgroup_room = 1001 * MIB;
    assert_verdict(f, 1, PROMOTE);
    assert_verdict(f, 2, PROMOTE);
    f->tracker.processes->cgroup_room = 1000 * MIB;
    assert_verdict(f, 0, PROMOTE);
    assert_verdict(f, 1, LIMITED);
    assert_verdict(f, 2, LIMITED);
    f->tracker.processes->cgroup_room = 15 * MIB;
    assert_verdict(f, 0, NO_ROOM);
}

static void promote(Fixture *f, size_t index)
{
    vhp_range_promoted(f->tracker.processes, &f->tracker.ranges[index]);
    f->seen[index] = f->tracker.ranges[index].seen;
}

static void test_filled_holes_are_a_loan(Fixture *f, gconstpointer unused)
{
    f->seen[0].mapped = f->seen[1].mapped = 480;
    watch(f, 3);
    for (size_t i = 0; i < 3; i++) {
        promote(f, i);
        /* The process has written to the holes of the second. */
        f->seen[i].zero = i == 1 ? 0 : 32;
        vhp_range_inspected(&f->tracker.ranges[i], &f->seen[i]);
    }
    g_assert_cmpuint(count_splits(f), ==, 0);
    f->guest.level = VHP_GUEST_TIGHT;
    g_assert_cmpuint(count_splits(f), ==, 1);
    f->guest.level = VHP_GUEST_AMPLE;
    f->tracker.processes->cgroup_room = 100 * MIB;
    g_assert_cmpuint(count_splits(f), ==, 1);
    f->guest.split_frees_zeros = false;
    g_assert_cmpuint(count_splits(f), ==, 0);
}

static void test_freed_parts_go_back(Fixture *f, gconstpointer unused)
{
    watch(f, 3);
    promote(f, 0);
    for (size_t i = 0; i < 3; i++) {
        f->seen[i].flags = VH_RANGE_STRANDED;
        f->seen[i].mapped = 480;
    }
    f->seen[2].flags |= VH_RANGE_ADVISED;
    watch(f, 1);
    g_assert_cmpuint(count_splits(f), ==, 2);
    f->guest.thp_always = true;
    g_assert_cmpuint(count_splits(f), ==, 1);

    /* They are not filled again, however dense the range is. */
    assert_verdict(f, 0, SHRUNK);
    assert_verdict(f, 3, PROMOTE);
}

static void test_snapshots_end_promotion(Fixture *f, gconstpointer unused)
{
    /* It has freed a part of a huge page, and has then used that part again. */
    f->seen[0].flags = VH_RANGE_STRANDED;
    watch(f, 3);
    assert_verdict(f, 1, PROMOTE);

    f->seen[0].flags |= VH_RANGE_FORKED;
    watch(f, 1);
    f->seen[0].flags = 0;
    /* The next snapshot takes long. */
    sample(&f->tracker, NULL, 0, 300);
    watch(f, 3);
    assert_verdict(f, 1, SNAPSHOTS);

    vhp_process_ended(f->tracker.processes);
    sample(&f->tracker, NULL, 0, 4);
    g_assert_cmpuint(f->tracker.range_count, ==, 0);
}

static void test_reserve(Fixture *f, gconstpointer unused)
{
    VhpReserve reserve = { 0 };

    f->guest.driver_flags = VH_STATE_HOST_PROMOTING;
    g_assert_cmpuint(vhp_reserve_advice(&f->guest, &reserve, 7).wanted, ==, 7);
    g_assert_cmpuint(vhp_reserve_advice(&f->guest, &reserve, 0).prezero, ==, 0);
    g_assert_cmpuint(vhp_reserve_advice(&f->guest, &reserve, 0).preback, ==, 0);

    vhp_reserve_note(&reserve, 10, 100);
    g_assert_cmpuint(vhp_reserve_advice(&f->guest, &reserve, 0).prezero, ==, 0);
    vhp_reserve_note(&reserve, 10, 50);
    g_assert_cmpuint(vhp_reserve_advice(&f->guest, &reserve, 0).prezero, ==,
                     19);
    g_assert_cmpuint(vhp_reserve_advice(&f->guest, &reserve, 0).preback, ==,
                     30);

    f->guest.rules.gain_us_per_s = 100;
    g_assert_cmpuint(vhp_reserve_advice(&f->guest, &reserve, 0).preback, ==, 0);
    f->guest.level = VHP_GUEST_TIGHT;
    g_assert_cmpuint(vhp_reserve_advice(&f->guest, &reserve, 0).prezero, ==, 0);

    f->guest = usual_guest();
    g_assert_cmpuint(vhp_reserve_advice(&f->guest, &reserve, 0).preback, ==, 0);
    for (int second = 0; second < 300; second++) {
        vhp_reserve_fade(&reserve);
    }
    vhp_reserve_note(&reserve, 0, 0);
    g_assert_cmpuint(vhp_reserve_advice(&f->guest, &reserve, 0).prezero, ==, 0);
}

static uint32_t next_survey_ms(Fixture *f, uint32_t last_ms)
{
    return vhp_next_survey_ms(&f->guest, &f->tracker, last_ms);
}

static void test_surveys_become_rare(Fixture *f, gconstpointer unused)
{
    for (int i = 0; i < RANGES; i++) {
        f->seen[i].flags = i ? VH_RANGE_HUGE : 0;
        f->seen[i].used = 0;
    }
    watch(f, 2);
    g_assert_cmpuint(next_survey_ms(f, 8000), ==, 2000);
    watch(f, 1);
    g_assert_cmpuint(next_survey_ms(f, 8000), ==, 16000);
    g_assert_cmpuint(next_survey_ms(f, 32000), ==, 32000);

    f->seen[0].used = 100;
    watch(f, 1);
    g_assert_cmpuint(next_survey_ms(f, 32000), ==, 2000);

    /* Steady use that is too little for a promotion tells nothing new. */
    f->guest.rules.used_percent = 50;
    watch(f, 7);
    assert_verdict(f, 0, UNUSED);
    g_assert_cmpuint(next_survey_ms(f, 2000), ==, 4000);

    f->seen[0].flags = VH_RANGE_HUGE;
    watch(f, 1);
    g_assert_cmpuint(next_survey_ms(f, 32000), ==, 128000);
    g_assert_cmpuint(next_survey_ms(f, 128000), ==, 128000);
    f->tracker.ranges[0].added = 1;
    g_assert_cmpuint(next_survey_ms(f, 128000), ==, 32000);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
#define ADD(name)                                                              \
    g_test_add("/" #name, Fixture, NULL, set_up, test_##name, tear_down)
    ADD(use);
    ADD(permission);
    ADD(preallocation);
    ADD(bloat_is_bounded);
    ADD(exec_and_absence);
    ADD(type2_first);
    ADD(frames_are_waited_for);
    ADD(new_frames_are_rationed);
    ADD(shared_memory_heeds_settings);
    ADD(weights);
    ADD(splits);
    ADD(pressure);
    ADD(cgroup_limits);
    ADD(filled_holes_are_a_loan);
    ADD(freed_parts_go_back);
    ADD(snapshots_end_promotion);
    ADD(reserve);
    ADD(surveys_become_rare);
    return g_test_run();
}
