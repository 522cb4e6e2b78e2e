/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Properties of shares under a limit, over seeded random hosts. */
#include <glib.h>

#include "lib/share.h"
#include "policy/steady.h"

#define TAU VHP_DEFAULT_TAU_PERCENT
#define MAX_VMS 8

static VhpClaim claims[MAX_VMS];
static VhpClaim *const all[MAX_VMS] = { claims,     claims + 1, claims + 2,
                                        claims + 3, claims + 4, claims + 5,
                                        claims + 6, claims + 7 };

static VhpClaim claim(uint32_t weight, uint64_t held, uint64_t demand,
                      uint64_t active)
{
    return (
        VhpClaim){ .usage = { weight, held, demand, active, VHP_UNLIMITED } };
}

static uint64_t up_to(GRand *rand, uint64_t max)
{
    return g_rand_int_range(rand, 0, (gint32)max + 1);
}

static void test_examples(void)
{
    claims[0] = claim(100, 128, 128, 128);
    claims[1] = claim(300, 0, 128, 128);
    vhp_shares_divide(all, 2, 128, TAU);
    g_assert_cmpuint(claims[0].target, ==, 32);
    g_assert_cmpuint(claims[1].target, ==, 96);

    /* By eq. 2, an idle page weighs four active ones. */
    claims[0] = claim(100, 128, 128, 0);
    claims[1] = claim(100, 0, 128, 128);
    vhp_shares_divide(all, 2, 125, TAU);
    g_assert_cmpuint(claims[0].target, ==, 25);

    /* Unwanted pages stay where they are while nobody needs them. */
    claims[0] = claim(100, 250, 10, 10);
    claims[1] = claim(100, 10, 10, 10);
    vhp_shares_divide(all, 2, 300, TAU);
    g_assert_cmpuint(claims[0].target, ==, 250);
}

static void check_division(size_t count, uint64_t supply, unsigned tau)
{
    uint64_t weights = 0, total = 0, caps = 0;

    for (size_t i = 0; i < count; i++) {
        weights += claims[i].usage.weight;
        total += claims[i].target;
        caps += MIN(claims[i].usage.cap, supply);
    }
    g_assert_cmpuint(total, ==, MIN(supply, caps));

    for (size_t i = 0; i < count; i++) {
        const VhpUsage *a = &claims[i].usage;
        uint64_t wanted = MIN(a->demand, a->cap);

        g_assert_cmpuint(claims[i].target, <=, a->cap);
        g_assert_cmpuint(
            claims[i].target, >=,
            MIN(supply * a->weight / weights, MIN(a->active, a->cap)));
        for (size_t j = 0; j < count && claims[i].target < wanted; j++) {
            const VhpUsage *b = &claims[j].usage;

            /* While one goes short, no borrower is clearly better off. */
            g_assert_cmpuint(claims[j].target, <=, b->demand);
            if (claims[j].target > claims[j].guaranteed) {
                g_assert_cmpuint(
                    vhp_share_charge(b, claims[j].target - 1, tau) * a->weight,
                    <=,
                    vhp_share_charge(a, claims[i].target + 1, tau) * b->weight);
            }
        }
    }
}

static void test_properties(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);

    for (int run = 0; run < 3000; run++) {
        uint64_t scale = run % 4 ? 300 : VHP_MAX_FRAMES;
        uint64_t supply = up_to(rand, scale);
        size_t count = 1 + up_to(rand, MAX_VMS - 1);
        unsigned tau = 1 + up_to(rand, 99);

        for (size_t i = 0; i < count; i++) {
            uint64_t demand = up_to(rand, scale);

            claims[i] = claim(1 + up_to(rand, VHP_MAX_WEIGHT - 1),
                              up_to(rand, scale), demand, up_to(rand, demand));
            if (!up_to(rand, 3)) {
                claims[i].usage.cap = up_to(rand, scale);
            }
        }
        vhp_shares_divide(all, count, supply, tau);
        check_division(count, supply, tau);
    }
}

static void test_takes_before_giving(void)
{
    claims[0] = claim(100, 128, 128, 128);
    claims[1] = claim(300, 0, 128, 128);
    vhp_shares_divide(all, 2, 128, TAU);
    for (uint64_t held = 128; held >= 32; held -= 8) {
        claims[0].usage.held = held;
        vhp_shares_approach(all, 2, 128, 1);
        g_assert_cmpuint(claims[0].budget, ==, 32);
        g_assert_cmpuint(claims[1].budget, ==, 128 - held);
    }
}

static void test_guarantee_outlasts_a_hoarder(void)
{
    claims[0] = claim(100, VHP_MAX_FRAMES, VHP_MAX_FRAMES, VHP_MAX_FRAMES);
    claims[1] = claim(100, 0, 128, 128);
    vhp_shares_divide(all, 2, 128, TAU);
    vhp_shares_approach(all, 2, 128, 1);
    g_assert_cmpuint(claims[1].budget, ==, 0);
    vhp_shares_approach(all, 2, 128, 1 + VHP_PATIENCE_MS);
    g_assert_cmpuint(claims[1].budget, ==, 64);
}

static void test_steady(void)
{
    VhpSteady steady = { 0 };
    int64_t now = 0;

    vhp_steady_follow(&steady, 130, now);
    for (int i = 0; i < 1000; i++, now += 1000) {
        g_assert_cmpuint(vhp_steady_follow(&steady, 128 + i % 3, now), ==, 130);
    }
    for (int i = 0; i < 3; i++, now += VHP_STEADY_WINDOW_MS) {
        vhp_steady_follow(&steady, 128, now);
    }
    g_assert_cmpuint(steady.value, ==, 128);
    g_assert_cmpuint(vhp_steady_follow(&steady, 20, now), ==, 20);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/share/examples", test_examples);
    g_test_add_func("/share/properties", test_properties);
    g_test_add_func("/share/takes-before-giving", test_takes_before_giving);
    g_test_add_func("/share/hoarder", test_guarantee_outlasts_a_hoarder);
    g_test_add_func("/share/steady", test_steady);
    return g_test_run();
}
