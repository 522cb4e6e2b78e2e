/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The observer's test of its tracker, its view of frames, and its messages */
#include <fcntl.h>
#include <linux/mman.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pagemap.h"
#include "self-test.h"

static bool canned_start(void *tracker, const GArray *processes,
                         uint32_t window_ms, GError **error)
{
    return true;
}

/* The tracker is an array that says which frames it reports as used. */
static bool canned_finish(void *tracker, const GArray *processes,
                          uint64_t *cpu_ns, GError **error)
{
    VhpTarget *target = g_array_index(processes, VhpProcess, 0).target;

    g_assert_cmpint(target->pid, ==, getpid());
    for (guint i = 0; i < target->looks->len; i++) {
        VHP_LOOK(target, i)->found |= ((guint8 *)tracker)[i] * VHP_FOUND_F_USED;
    }
    return true;
}

static const VhpTrackerOps canned = { .name = "canned",
                                      .start = canned_start,
                                      .finish = canned_finish };

static void test_a_tracker_must_prove_itself(void)
{
    guint8 right[] = { 1, 0, 1, 0 }, blind_to_huge_pages[] = { 0, 0, 1, 0 };
    g_autoptr(GError) error = NULL;

    g_assert_true(vhp_test_tracker(&canned, right, NULL));
    g_assert_false(vhp_test_tracker(&canned, blind_to_huge_pages, &error));
    g_assert_nonnull(
        strstr(error->message, "a huge page in use reads as idle"));
}

static VhpTarget *add_own_frames(VhpSample *sample, guint count, char **frames)
{
    VhpTarget *target = vhp_sample_add(sample, getpid(), 0);
    char *room =
        mmap(NULL, (count + 1) * VHP_FRAME_BYTES, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    g_assert_true(room != MAP_FAILED);
    *frames = room + -(uintptr_t)room % VHP_FRAME_BYTES;
    g_array_set_size(target->looks, count);
    for (guint i = 0; i < count; i++) {
        VHP_LOOK(target, i)->address = (uintptr_t)*frames + i * VHP_FRAME_BYTES;
    }
    return target;
}

/* A split huge page stays contiguous, so page numbers cannot tell. */
static void test_frames_are_told_apart(void)
{
    const uint8_t expected[] = { VHP_FOUND_F_HUGE, VHP_FOUND_F_SPLIT, 0, 0 };
    g_autoptr(VhpSample) sample = vhp_sample_new(VHP_OBSERVE_AUTO, 100);
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    char *frames;
    VhpTarget *target = add_own_frames(sample, sizeof(expected), &frames);

    memset(frames, 1, 2 * VHP_FRAME_BYTES);
    g_assert_no_errno(madvise(frames, 2 * VHP_FRAME_BYTES, MADV_COLLAPSE));
    g_assert_no_errno(madvise(frames + VHP_FRAME_BYTES, 3 * VHP_FRAME_BYTES,
                              MADV_NOHUGEPAGE));
    g_assert_no_errno(mprotect(frames + VHP_FRAME_BYTES, 1, PROT_READ));
    /* Reading maps the zero page, which is no memory of the frame's own. */
    g_assert_cmpint(*(volatile guint8 *)(frames + 2 * VHP_FRAME_BYTES), ==, 0);

    VHP_LOOK(target, 0)->asked = VHP_LOOK_F_FLUSH;
    for (int flushed = 0; flushed < 2; flushed++) {
        vhp_classify_frames(pagemap, target);
        for (guint i = 0; i < sizeof(expected); i++) {
            g_assert_cmpuint(VHP_LOOK(target, i)->found, ==, expected[i]);
        }
        vhp_flush_frames(pagemap, target);
    }
    close(pagemap);
}

static void test_unexpected_split_frames_are_bounded(void)
{
    enum {
        FRAMES = VHP_SAMPLE_FRAMES / VHP_CLOSE_LOOK_COST + 1
    };
    g_autoptr(VhpSample) sample = vhp_sample_new(VHP_OBSERVE_AUTO, 100);
    guint8 unused[FRAMES] = { 0 };
    char *frames;
    VhpTarget *target = add_own_frames(sample, FRAMES, &frames);

    g_assert_no_errno(
        madvise(frames, FRAMES * VHP_FRAME_BYTES, MADV_NOHUGEPAGE));
    for (guint i = 0; i < FRAMES; i++) {
        frames[i * VHP_FRAME_BYTES] = 1;
        VHP_LOOK(target, i)->asked = VHP_LOOK_F_CLOSE;
    }
    g_assert_true(vhp_track(&canned, unused, "/", sample, NULL));
    g_assert_cmpuint(VHP_LOOK(target, FRAMES - 2)->asked, ==, VHP_LOOK_F_CLOSE);
    g_assert_cmpuint(VHP_LOOK(target, FRAMES - 1)->asked, ==, 0);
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
            g_array_set_size(vhp_sample_add(asked, 1, 1)->looks, 2);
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
    g_test_add_func("/observer/frames", test_frames_are_told_apart);
    g_test_add_func("/observer/bound",
                    test_unexpected_split_frames_are_bounded);
    g_test_add_func("/observer/random-messages", test_random_messages);
    return g_test_run();
}
