/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The log of discards, against a plain array. */
#include <string.h>

#include "fake-kernel.h"

#define FRAMES 20000

typedef enum Mark {
    UNTOUCHED,
    WHOLE,
    PARTIAL
} Mark;

static uint8_t wanted[FRAMES], found[FRAMES];

static void mark_found(void *data, VhpFrameRange range, bool whole)
{
    uint64_t base = (uintptr_t)fake_address(0) >> FAKE_FRAME_SHIFT;

    memset(found + range.first - base, whole ? WHOLE : PARTIAL,
           range.end - range.first);
}

static void discard_at_random(VhpDiscards *log)
{
    uint64_t page = g_test_rand_int_range(0, (FRAMES - 8) * FAKE_PAGES);
    uint64_t pages = g_test_rand_bit() ? 1 : g_test_rand_int_range(1, 2000);

    if (g_test_rand_bit()) {
        page -= page % FAKE_PAGES;
        pages += -pages % FAKE_PAGES;
    }
    vhp_discards_note(log, fake_address(0) + page * 4096, pages * 4096,
                      FAKE_FRAME_SHIFT);
    for (uint64_t at = page / FAKE_PAGES; at * FAKE_PAGES < page + pages;
         at++) {
        bool whole =
            page <= at * FAKE_PAGES && (at + 1) * FAKE_PAGES <= page + pages;

        wanted[at] = MAX(wanted[at], whole ? WHOLE : PARTIAL);
    }
}

static void discard_and_drain(VhpDiscards *log, unsigned count)
{
    memset(wanted, 0, sizeof(wanted));
    memset(found, 0, sizeof(found));
    while (count--) {
        discard_at_random(log);
    }
    vhp_discards_drain(log, mark_found, NULL);
}

static void test_it_is_exact_while_it_has_room(void)
{
    g_autofree VhpDiscards *log = g_new0(VhpDiscards, 1);

    for (unsigned count = 0; count <= VHP_MAX_DISCARD_RANGES / 2; count += 32) {
        discard_and_drain(log, count);
        g_assert_cmpmem(found, FRAMES, wanted, FRAMES);
    }
}

static void test_it_loses_nothing_when_full(void)
{
    g_autofree VhpDiscards *log = g_new0(VhpDiscards, 1);
    unsigned overstated = 0, untouched = 0;

    discard_and_drain(log, 4 * VHP_MAX_DISCARD_RANGES);
    for (size_t i = 0; i < FRAMES; i++) {
        g_assert_true(found[i] == wanted[i] || found[i] == PARTIAL);
        overstated += found[i] != wanted[i];
        untouched += found[i] == UNTOUCHED;
    }
    g_assert_cmpuint(overstated, >, 0);
    g_assert_cmpuint(untouched, >, FRAMES / 4);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/discards/exact", test_it_is_exact_while_it_has_room);
    g_test_add_func("/discards/full", test_it_loses_nothing_when_full);
    return g_test_run();
}
