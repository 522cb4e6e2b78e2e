/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which frames the observer looks at, and the heat that it makes of them */
#include <glib.h>

#include "heat-map.h"

#define SAMPLE_MS 2000
#define UNKNOWN 0
#define COLD 1
/* The engine takes a frame from KSM from this heat up. */
#define HOT 196
/* Under DAMON, a split frame gets this many checks for each unit of cost. */
#define CHECKS 8

/* A VM whose frames are all alike */
typedef struct Model {
    VhpHeatMap *map;
    uint8_t *heat;
    GRand *rand;
    int64_t now_ms;
    uint8_t kind; /* VHP_FOUND_F_HUGE, or SPLIT and PARTIAL */
    double used; /* the share of a frame's pages */
    bool stays_in_tlb;
    uint64_t looks, cost, flushes;
} Model;

static Model model_of(uint64_t frames, uint8_t kind)
{
    Model model = { .map = g_malloc0(vhp_heat_map_bytes(frames)),
                    .heat = g_malloc0(frames),
                    .rand = g_rand_new_with_seed(1),
                    .kind = kind };

    model.map->count = frames;
    return model;
}

static void model_clear(Model *model)
{
    g_free(model->map);
    g_free(model->heat);
    g_rand_free(model->rand);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Model, model_clear)

#define SPLIT (VHP_FOUND_F_SPLIT | VHP_FOUND_F_PARTIAL)

static bool finds_use(Model *model, const VhpLook *look, bool flushed)
{
    if (model->kind != SPLIT) {
        return model->used > 0 && (flushed || !model->stays_in_tlb);
    }
    for (uint32_t i = CHECKS * vhp_look_cost(look->asked, SPLIT); i--;) {
        if (g_rand_double(model->rand) < model->used) {
            return true;
        }
    }
    return false;
}

static void take_sample(Model *model, VhpPass pass)
{
    static VhpLook looks[VHP_SAMPLE_FRAMES];
    uint32_t room = VHP_SAMPLE_FRAMES;
    size_t count = vhp_heat_map_choose(model->map, pass, SAMPLE_MS,
                                       model->now_ms, &room, looks);
    uint64_t flushes = 0;

    for (size_t i = 0; i < count; i++) {
        flushes += !!(looks[i].asked & VHP_LOOK_F_FLUSH);
    }
    for (size_t i = 0; i < count; i++) {
        looks[i].found = model->kind | finds_use(model, &looks[i], flushes) *
                                           VHP_FOUND_F_USED;
        model->heat[looks[i].index] = vhp_heat_map_record(
            model->map, &looks[i], VHP_DEFAULT_ALPHA_PERCENT);
    }
    model->looks += count;
    model->cost += VHP_SAMPLE_FRAMES - room;
    model->flushes += flushes;
}

/* Lets the time of so many samples pass. Follow-ups come first. */
static void run(Model *model, unsigned samples)
{
    while (samples--) {
        model->now_ms += SAMPLE_MS;
        for (VhpPass pass = 0; pass < VHP_PASS_COUNT; pass++) {
            if (vhp_heat_map_due_ms(model->map, pass) <= model->now_ms) {
                take_sample(model, pass);
                break;
            }
        }
    }
}

static uint64_t count_heat(const Model *model, uint8_t from, uint8_t to)
{
    uint64_t count = 0;

    for (uint64_t i = 0; i < model->map->count; i++) {
        count += model->heat[i] >= from && model->heat[i] <= to;
    }
    return count;
}

static void test_one_sample_finds_hot_huge_frames(void)
{
    g_auto(Model) model = model_of(100, VHP_FOUND_F_HUGE);

    model.used = 1;
    run(&model, 1);
    g_assert_cmpuint(count_heat(&model, HOT, 255), ==, 100);
    model.used = 0;
    run(&model, 12);
    g_assert_cmpuint(count_heat(&model, COLD, COLD), ==, 100);
    model.used = 1;
    run(&model, 12);
    g_assert_cmpuint(count_heat(&model, HOT, 255), ==, 100);
}

static void test_settled_frames_cost_little(void)
{
    g_auto(Model) model = model_of(100, SPLIT);

    run(&model, VHP_HISTORY_SAMPLES - 1);
    g_assert_cmpuint(count_heat(&model, UNKNOWN, UNKNOWN), ==, 100);
    run(&model, 1);
    g_assert_cmpuint(count_heat(&model, COLD, COLD), ==, 100);
    model.cost = 0;
    run(&model, 40);
    g_assert_cmpuint(model.cost, ==, 8 * 100);

    /* Sweeps get rarer as the heat proves stable. */
    run(&model, 400);
    model.cost = 0;
    run(&model, 160);
    g_assert_cmpuint(model.cost, ==, 10 * 100);
}

static void test_sparse_use_of_split_frames_is_found(void)
{
    g_auto(Model) from_the_start = model_of(1000, SPLIT);
    g_auto(Model) once_cold = model_of(1000, SPLIT);

    from_the_start.used = 1.0 / 64;
    run(&from_the_start, VHP_HISTORY_SAMPLES);
    g_assert_cmpuint(count_heat(&from_the_start, HOT, 255), >=, 950);

    run(&once_cold, VHP_HISTORY_SAMPLES);
    once_cold.used = 1.0 / 64;
    run(&once_cold, 400);
    g_assert_cmpuint(count_heat(&once_cold, HOT, 255), >=, 950);
}

static void test_one_pass_leaves_split_frames_cold(void)
{
    for (unsigned before = 0; before < 16; before++) {
        g_auto(Model) model = model_of(10, SPLIT);

        for (unsigned sample = 0; sample < 32; sample++) {
            model.used = sample == before || sample == before + 1;
            run(&model, 1);
            g_assert_cmpuint(count_heat(&model, UNKNOWN, COLD), ==, 10);
        }
    }
}

static void test_frames_that_stay_in_the_tlb_are_hot(void)
{
    g_auto(Model) model = model_of(100, VHP_FOUND_F_HUGE);

    model.stays_in_tlb = true;
    model.used = 1;
    run(&model, 2);
    model.flushes = model.looks = 0;
    for (int i = 0; i < 40; i++) {
        g_assert_cmpuint(count_heat(&model, HOT, 255), ==, 100);
        run(&model, 1);
    }
    g_assert_cmpuint(model.flushes, <, model.looks / 20);

    model.used = 0;
    run(&model, 16);
    g_assert_cmpuint(count_heat(&model, COLD, COLD), ==, 100);
    model.used = 1;
    run(&model, 12);
    g_assert_cmpuint(count_heat(&model, HOT, 255), ==, 100);
}

static void test_a_large_vm_is_covered_in_parts(void)
{
    enum {
        PARTS = 4,
        FRAMES = PARTS * VHP_SAMPLE_FRAMES
    };
    g_auto(Model) model = model_of(FRAMES, VHP_FOUND_F_HUGE);

    run(&model, PARTS * VHP_HISTORY_SAMPLES);
    g_assert_cmpuint(count_heat(&model, COLD, COLD), ==, FRAMES);
    g_assert_cmpuint(model.looks, ==, (uint64_t)FRAMES * VHP_HISTORY_SAMPLES);
    model.used = 1;
    run(&model, PARTS * (VHP_HISTORY_SAMPLES + 2));
    g_assert_cmpuint(count_heat(&model, HOT, 255), ==, FRAMES);
}

static void test_sweeps_pay_for_later_follow_ups(void)
{
    g_auto(Model) model = model_of(100, VHP_FOUND_F_HUGE);

    for (int i = 0; i < VHP_HISTORY_SAMPLES; i++) {
        g_assert_cmpint(vhp_heat_map_payer(model.map, VHP_PASS_FOLLOW_UP), ==,
                        VHP_PASS_FOLLOW_UP);
        run(&model, 1);
    }
    g_assert_cmpint(vhp_heat_map_payer(model.map, VHP_PASS_FOLLOW_UP), ==,
                    VHP_PASS_SWEEP);
    g_assert_cmpuint(vhp_pass_share(VHP_PASS_SWEEP, 2048).permille, <, 10);
    g_assert_cmpuint(vhp_pass_share(VHP_PASS_SWEEP, 2048).saved_ms, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/heat-map/first-sample",
                    test_one_sample_finds_hot_huge_frames);
    g_test_add_func("/heat-map/settled", test_settled_frames_cost_little);
    g_test_add_func("/heat-map/sparse",
                    test_sparse_use_of_split_frames_is_found);
    g_test_add_func("/heat-map/one-pass",
                    test_one_pass_leaves_split_frames_cold);
    g_test_add_func("/heat-map/tlb", test_frames_that_stay_in_the_tlb_are_hot);
    g_test_add_func("/heat-map/large", test_a_large_vm_is_covered_in_parts);
    g_test_add_func("/heat-map/share", test_sweeps_pay_for_later_follow_ups);
    return g_test_run();
}
