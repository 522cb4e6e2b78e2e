/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The observer's test of its tracker, its messages, and the heat of coarse
 * regions
 */
#include <string.h>
#include <unistd.h>

#include "policy/share/regions.h"
#include "self-test.h"

#define CHECKS 4
#define UNKNOWN 0
#define COLD 1

/* The tracker is the hits that it always reports. */
static bool canned_sample(void *tracker, VhpSample *sample, GError **error)
{
    VhpTarget *target = sample->targets->pdata[0];

    g_assert_cmpint(target->pid, ==, getpid());
    memcpy(target->hits->data, tracker, target->hits->len);
    return true;
}

static void test_a_tracker_must_prove_itself(void)
{
    const VhpTrackerOps ops = { .name = "canned", .sample = canned_sample };
    guint8 right[] = { 1, 0, 1, 0 }, blind_to_huge_pages[] = { 0, 0, 1, 0 };
    g_autoptr(GError) error = NULL;

    g_assert_true(vhp_test_tracker(&ops, right, NULL));
    g_assert_false(vhp_test_tracker(&ops, blind_to_huge_pages, &error));
    g_assert_nonnull(
        strstr(error->message, "a huge page in use reads as idle"));
}

static void make_file(const char *root, const char *name, const void *data,
                      size_t size)
{
    g_autofree char *path = g_build_filename(root, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);

    g_assert_cmpint(g_mkdir_with_parents(folder, 0700), ==, 0);
    g_assert_true(g_file_set_contents(path, data, (gssize)size, NULL));
}

static void test_an_idle_coarse_region_has_no_hits(void)
{
    enum {
        GRAIN = 4,
        PAGES = GRAIN * 512
    };
    const uint64_t own_page = UINT64_C(1) << 63 | UINT64_C(1) << 56;
    g_autofree char *root = g_dir_make_tmp(NULL, NULL);
    g_autofree char *remove = g_strdup_printf("rm -r '%s'", root);
    const VhpTrackerSetup setup = { .root = root };
    const VhpLinkWindow window = { .count = GRAIN };
    g_autoptr(GArray) windows = g_array_new(false, false, sizeof(window));
    g_autoptr(VhpSample) sample = vhp_sample_new(VHP_OBSERVE_IDLE_PAGES, 1000);
    uint64_t pagemap[PAGES], bitmap[PAGES / 32] = { 0 };
    VhpTarget *target;
    void *tracker;

    for (uint64_t i = 0; i < PAGES; i++) {
        pagemap[i] = own_page | (PAGES + i);
    }
    make_file(setup.root, "proc/7/pagemap", pagemap, sizeof(pagemap));
    make_file(setup.root, "sys/kernel/mm/page_idle/bitmap", bitmap,
              sizeof(bitmap));
    target = vhp_sample_add(sample, 7, 0, g_array_append_val(windows, window));
    vhp_target_set_grain(target, GRAIN);
    tracker = vhp_idle_page_tracker.open(&setup, NULL);

    /* Only the first sample, which the daemon discards, meets no mark. */
    for (int i = 0; i <= GRAIN; i++) {
        target->hits->data[0] = 0;
        g_assert_true(vhp_idle_page_tracker.sample(tracker, sample, NULL));
        g_assert_cmpuint(target->hits->data[0], ==, i == 0);
    }
    vhp_idle_page_tracker.close(tracker);
    g_assert_true(g_spawn_command_line_sync(remove, NULL, NULL, NULL, NULL));
}

/*
 * Samples a region of which @hot frames are in use. Returns how often it read
 * as cold.
 */
static unsigned watch(VhpRegion *region, uint32_t grain, uint32_t hot,
                      unsigned samples, GRand *rand, VhpLinkRun *run)
{
    unsigned cold = 0;

    while (samples--) {
        unsigned hits = 0;

        for (int check = 0; check < CHECKS; check++) {
            hits += (uint32_t)g_rand_int_range(rand, 0, (gint32)grain) < hot;
        }
        vhp_region_record(region, grain, hits, CHECKS,
                          VHP_DEFAULT_ALPHA_PERCENT);
        vhp_region_describe(region, grain, run);
        cold += run->heat == COLD;
    }
    return cold;
}

static void test_only_a_uniform_region_has_a_heat(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);

    for (uint32_t grain = 4; grain <= VHP_MAX_GRAIN; grain *= 2) {
        VhpRegion region = { 0 };
        VhpLinkRun run;

        g_assert_cmpuint(watch(&region, grain, 1, 20 * grain, rand, &run), ==,
                         0);
        g_assert_true(run.heat == UNKNOWN && run.flags == VHP_RUN_F_MIXED);
        watch(&region, grain, grain, 16, rand, &run);
        g_assert_cmpuint(run.heat, >, 250);
        watch(&region, grain, 0, 2 * grain, rand, &run);
        g_assert_cmpuint(run.heat, ==, COLD);
        /* A backup passes. */
        g_assert_cmpuint(watch(&region, grain, grain, 2, rand, &run), ==, 2);
    }
}

static void test_the_grain_is_the_finest_that_fits(void)
{
    const VhpLinkWindow windows[] = { { .count = 1023 }, { .count = 130048 } };

    g_assert_cmpuint(vhp_choose_grain(windows, 2, 131072), ==, 1);
    g_assert_cmpuint(vhp_choose_grain(windows, 2, 8192), ==, 16);
    g_assert_cmpuint(vhp_choose_grain(windows, 2, 8191), ==, 32);
    g_assert_cmpuint(vhp_choose_grain(windows, 2, 255), ==, 0);
}

/*
 * Whatever follows a right version, each side returns, and reads within bounds.
 */
static void test_random_messages(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    unsigned refused = 0;

    for (int trial = 0; trial < 2000; trial++) {
        uint32_t words[24] = { g_rand_int_range(rand, 4, 88),
                               VHP_SAMPLE_VERSION, 1, 100 };
        g_autoptr(GArray) windows =
            g_array_new(false, false, sizeof(VhpLinkWindow));
        g_autoptr(VhpSample) asked = vhp_sample_new(VHP_OBSERVE_AUTO, 100);
        g_autoptr(VhpSample) heard = NULL;
        g_autoptr(GError) error = NULL;
        int ends[2];

        for (size_t i = g_rand_int_range(rand, 2, 5); i < G_N_ELEMENTS(words);
             i++) {
            words[i] = g_rand_int(rand) & 0x3f1f0f7f;
        }
        g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), ==, 0);
        g_assert_cmpint(write(ends[0], words, sizeof(words)), ==,
                        sizeof(words));
        if (trial % 2) {
            heard = vhp_sample_receive(ends[1], &error);
            g_assert_true(!heard != !error);
        } else {
            vhp_sample_add(asked, 1, 1, windows);
            g_assert_true(vhp_sample_ask(ends[1], asked, &error) == !error);
        }
        refused += error != NULL;
        close(ends[0]);
        close(ends[1]);
    }
    g_assert_cmpuint(refused, >, 500);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/observer/self-test", test_a_tracker_must_prove_itself);
    g_test_add_func("/observer/coarse-regions",
                    test_only_a_uniform_region_has_a_heat);
    g_test_add_func("/observer/idle-pages",
                    test_an_idle_coarse_region_has_no_hits);
    g_test_add_func("/observer/grain", test_the_grain_is_the_finest_that_fits);
    g_test_add_func("/observer/random-messages", test_random_messages);
    return g_test_run();
}
