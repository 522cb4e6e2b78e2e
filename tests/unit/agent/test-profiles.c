/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What profiles say of mappings; recording; eager rows */
#include <sys/mman.h>

#include "profile-file.h"
#include "guest.h"
#include "policy/eager.h"
#include "policy/record.h"

#define WRITABLE (PROT_READ | PROT_WRITE)
#define NO_ROW (-1)
#define MHZ 2000

static const struct vh_agent_process layout = {
    .code_start = 4 * MIB,
    .code_end = 5 * MIB,
    .data_start = 6 * MIB,
    .data_end = 7 * MIB - 100,
    .heap_start = 100 * MIB,
    .heap_end = 200 * MIB,
    .mmap_base = 1000 * MIB,
};

static VhpProfile parsed(const char *text)
{
    VhpProfile profile;
    VhpTextError error;

    g_assert_true(vhp_profile_parse(&profile, text, strlen(text), &error));
    return profile;
}

static VhpMapping mapping_at(uint64_t from_mib, uint64_t to_mib)
{
    return vhp_mapping_place(
        &layout, (VhpAddressSpan){ from_mib * MIB, to_mib * MIB }, WRITABLE);
}

static void test_matching(void)
{
    const VhpMapping bss = mapping_at(7, 20), heap = mapping_at(100, 200),
                     map = mapping_at(900, 990);
    const struct {
        const char *text;
        const VhpMapping *mapping;
        uint64_t address;
        int benefit;
    } cases[] = {
        { "huge,data,1", &bss, 8 * MIB, 1 },
        { "huge,mmap,1\neager,heap,2", &heap, 100 * MIB, NO_ROW },
        { "huge,heap,1\nhuge,heap,2", &heap, 100 * MIB, 1 },
        { "huge,heap,1,addr,>,0x6500000", &heap, 101 * MIB, 1 },
        { "huge,heap,1,addr,>,0x6500000", &heap, 101 * MIB - 1, NO_ROW },
        { "huge,heap,1,addr,<,0x6500000", &heap, 101 * MIB, NO_ROW },
        { "huge,heap,1,addr,<,0xffffffffffffffff", &heap, 101 * MIB, 1 },
        { "huge,heap,1,addr,=,0x6400000", &heap, 150 * MIB, 1 },
        { "huge,heap,1,section_off,<,0x100000", &heap, 101 * MIB - 1, 1 },
        { "huge,heap,1,section_off,<,0x100000", &heap, 101 * MIB, NO_ROW },
        { "huge,heap,1,section_off,<,0xffffffffffffffff", &heap, 101 * MIB, 1 },
        { "huge,mmap,1,section_off,<,0x1400000", &map, 980 * MIB, 1 },
        { "huge,mmap,1,section_off,<,0x1400000", &map, 979 * MIB, NO_ROW },
        { "huge,mmap,1,section_off,=,0x6400000", &map, 979 * MIB, 1 },
        { "huge,mmap,1,len,>,0x5a00000", &map, 900 * MIB, NO_ROW },
        { "huge,mmap,1,len,=,0x5a00000,prot,=,3,flags,=,0x22,fd,=,-1,off,=,0",
          &map, 900 * MIB, 1 },
        { "huge,mmap,1,prot,=,3,fd,=,3", &map, 900 * MIB, NO_ROW },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        VhpProfile profile = parsed(cases[i].text);
        uint64_t until;
        const VhpRow *row =
            vhp_profile_find(&profile, VHP_POLICY_HUGE, cases[i].mapping,
                             cases[i].address, &until);

        g_test_message("%s", cases[i].text);
        g_assert_cmpint(row ? (int)row->benefit : NO_ROW, ==, cases[i].benefit);
        vhp_profile_clear(&profile);
    }
}

static void test_answer_holds_until(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const VhpMapping map = mapping_at(900, 1000);

    for (int run = 0; run < 300; run++) {
        VhpProfile profile = { 0 };
        const VhpRow *cached = NULL;
        uint64_t until = 0, unused;

        for (int i = 0; i < 6; i++) {
            VhpRow row = { .section = VHP_SECTION_MMAP, .count = 2 };

            for (int k = 0; k < 2; k++) {
                bool relative = g_rand_boolean(random);

                row.conditions[k] = (VhpCondition){
                    relative ? VHP_QUANTITY_SECTION_OFF : VHP_QUANTITY_ADDR,
                    g_rand_boolean(random) ? '<' : '>',
                    (g_rand_int_range(random, 0, 100) + !relative * 900) * MIB,
                };
            }
            g_assert_true(vhp_profile_add(&profile, &row));
        }
        for (uint64_t at = map.span.start; at < map.span.end; at += MIB) {
            if (at >= until) {
                cached = vhp_profile_find(&profile, VHP_POLICY_HUGE, &map, at,
                                          &until);
                g_assert_cmpuint(until, >, at);
            }
            g_assert_true(cached == vhp_profile_find(&profile, VHP_POLICY_HUGE,
                                                     &map, at, &unused));
        }
        vhp_profile_clear(&profile);
    }
}

static void test_profile_orders_the_queue(void)
{
    VhpProfile profile =
        parsed("huge,heap,0,section_off,<,0x200000\n"
               "huge,heap,1000000,section_off,<,0x400000\n"
               "huge,heap,0xffffffffffffffff,addr,>,0x6a00000");
    const VhpMapping heap = mapping_at(100, 108);
    struct vh_agent_range seen[4];
    VhpGuest guest = usual_guest();
    VhpTracker tracker = { 0 };

    fill_survey(seen, 4, 1, heap.span.start);
    seen[3].used = 0;
    sample(&tracker, seen, 4, 3);
    vhp_process_apply_profile(tracker.processes, &profile, &heap, MHZ);
    g_assert_cmpuint(tracker.ranges[1].profile_ns, ==, 500000);

    VhpQueue queue = vhp_queue_promotions(&guest, &tracker);

    g_assert_cmpuint(queue.count, ==, 2);
    g_assert_true(queue.turns[0].range == &tracker.ranges[3]);
    g_assert_true(queue.turns[1].range == &tracker.ranges[2]);
    vhp_queue_clear(&queue);
    vhp_tracker_clear(&tracker);
    vhp_profile_clear(&profile);
}

/* A mapping of @count ranges, 8 MiB or a little more below a random base */
static VhpMapping randomised(GRand *random, VhpTracker *tracker, size_t count,
                             size_t period)
{
    g_autofree struct vh_agent_range *seen =
        g_new(struct vh_agent_range, count);
    uint64_t end =
        (uint64_t)g_rand_int_range(random, 1 << 20, 1 << 24) * 2 * MIB;
    VhpAddressSpan span = { end - count * VHP_RANGE_BYTES, end };
    struct vh_agent_process moved = {
        .mmap_base =
            end + 8 * MIB + g_rand_int_range(random, 0, 256) * VHP_PAGE_BYTES,
    };

    fill_survey(seen, count, 1, span.start);
    for (size_t i = 0; i < count; i++) {
        seen[i].used = i / period % 2 ? 512 : 0;
    }
    vhp_tracker_clear(tracker);
    sample(tracker, seen, count, 3);
    return vhp_mapping_place(&moved, span, WRITABLE);
}

static void test_recording_survives_randomisation(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    VhpGuest guest = usual_guest();
    VhpTracker tracker = { 0 };
    VhpProfile profile = { 0 };
    VhpMapping map = randomised(random, &tracker, 40, 10);

    g_assert_true(vhp_record(&profile, VHP_POLICY_HUGE, &guest,
                             tracker.processes, &map, 1, MHZ));
    g_assert_true(vhp_record(&profile, VHP_POLICY_EAGER, &guest,
                             tracker.processes, &map, 1, MHZ));
    g_assert_cmpuint(profile.count, ==, 4 + 1);

    for (int run = 0; run < 50; run++) {
        map = randomised(random, &tracker, 40, 10);
        vhp_process_apply_profile(tracker.processes, &profile, &map, MHZ);
        for (size_t i = 0; i < 40; i++) {
            const VhpRange *range = &tracker.ranges[i];

            g_assert_true(range->profiled);
            g_assert_cmpuint(range->profile_ns / 1000, ==,
                             vhp_range_observed_ns(&guest, range) / 1000);
        }
    }
    vhp_profile_clear(&profile);

    map = randomised(random, &tracker, 3 * VHP_PROFILE_MAX_ROWS, 1);
    g_assert_true(vhp_record(&profile, VHP_POLICY_HUGE, &guest,
                             tracker.processes, &map, 1, MHZ));
    vhp_profile_clear(&profile);
    vhp_tracker_clear(&tracker);
}

typedef struct Faults {
    unsigned count[100];
    int allowed;
} Faults;

static bool count_fault(void *opaque, VhpAddressSpan piece)
{
    Faults *faults = opaque;

    g_assert_cmpuint(piece.start / VHP_RANGE_BYTES, ==,
                     (piece.end - 1) / VHP_RANGE_BYTES);
    if (!faults->allowed--) {
        return false;
    }
    for (uint64_t at = piece.start; at < piece.end; at += MIB) {
        faults->count[at / MIB - 900]++;
    }
    return true;
}

/* However mappings grow and rounds end, each page is faulted in once. */
static void test_eager(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    VhpProfile profile =
        parsed("eager,mmap,0,addr,>,0x38e00000,addr,<,0x39100000\n"
               "eager,mmap,1,addr,<,0x3de00000");

    for (int run = 0; run < 100; run++) {
        VhpMapping maps[] = { mapping_at(920, 921), mapping_at(940, 950),
                              mapping_at(970, 971) };
        Faults faults = { 0 };
        VhpEager eager = { 0 };

        maps[1].prot = PROT_NONE;
        for (int round = 0; round < 80; round++) {
            maps[0].span.start -= MIB * (round < 20);
            maps[2].span.end += MIB * (round < 29);
            faults.allowed = g_rand_int_range(random, 0, 4);
            vhp_eager_advance(&eager, &profile, maps, 3, count_fault, &faults);
        }
        for (int i = 0; i < 100; i++) {
            g_assert_cmpuint(faults.count[i], ==,
                             i < 10 || (i >= 13 && i < 21) ||
                                 (i >= 70 && i < 90));
        }

        /* A mapping that goes and comes back is a new one. */
        faults.allowed = 100;
        vhp_eager_advance(&eager, &profile, maps, 1, count_fault, &faults);
        vhp_eager_advance(&eager, &profile, maps, 3, count_fault, &faults);
        g_assert_cmpuint(faults.count[0], ==, 1);
        g_assert_cmpuint(faults.count[70], ==, 2);
        vhp_eager_clear(&eager);
    }
    vhp_profile_clear(&profile);
    g_assert_true(vhp_eager_affordable(&vhp_default_guest_rules, 101, 1000));
    g_assert_false(vhp_eager_affordable(&vhp_default_guest_rules, 100, 1000));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/matching", test_matching);
    g_test_add_func("/until", test_answer_holds_until);
    g_test_add_func("/queue", test_profile_orders_the_queue);
    g_test_add_func("/record", test_recording_survives_randomisation);
    g_test_add_func("/eager", test_eager);
    return g_test_run();
}
