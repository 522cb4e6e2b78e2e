/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Fuzzes profiles: the reader, the writer, and looking addresses up. */
#include "profile-file.h"
#include "fuzz.h"
#include "policy/mapping.h"
#include "lines.h"

static void check_same_rows(const VhpProfile *profile, const void *text,
                            size_t size)
{
    VhpTextError error;
    VhpProfile again;

    g_assert_true(vhp_profile_parse(&again, text, size, &error));
    g_assert_cmpuint(again.count, ==, profile->count);
    for (size_t i = 0; i < again.count; i++) {
        const VhpRow *a = &profile->rows[i], *b = &again.rows[i];

        g_assert_true(a->policy == b->policy && a->section == b->section &&
                      a->benefit == b->benefit && a->count == b->count);
        for (size_t k = 0; k < a->count; k++) {
            const VhpCondition *x = &a->conditions[k], *y = &b->conditions[k];

            g_assert_true(x->quantity == y->quantity && x->value == y->value &&
                          x->comparison == y->comparison);
        }
    }
    vhp_profile_clear(&again);
}

static void check_written_again(const VhpProfile *profile)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char row[VHP_ROW_TEXT_BYTES];

    for (size_t i = 0; i < profile->count; i++) {
        vhp_row_format(&profile->rows[i], row);
        g_string_append_printf(text, "%s\n", row);
    }
    check_same_rows(profile, text->str, text->len);
}

/* The agent walks a mapping like this, and must come to its end. */
static void check_walk(const VhpProfile *profile, VhpPolicy policy,
                       const VhpMapping *mapping)
{
    uint64_t until, same_until;
    size_t steps = 0;

    for (uint64_t at = mapping->span.start; at < mapping->span.end;
         at = until) {
        const VhpRow *row =
            vhp_profile_find(profile, policy, mapping, at, &until);

        g_assert_true(at < until && until <= mapping->span.end);
        g_assert_true(!row || (row->policy == policy &&
                               row->section == mapping->section));
        g_assert_true(row == vhp_profile_find(profile, policy, mapping,
                                              until - 1, &same_until));
        g_assert_cmpuint(++steps, <=, 2 * profile->count + 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const VhpMapping mappings[] = {
        { { 0x600000, 0x8600000 }, 3, VHP_SECTION_HEAP, 0x600000, false },
        { { 0x70000000, 0x7f000000 }, 3, VHP_SECTION_MMAP, 0x7f800000, true },
    };
    VhpTextError error;
    VhpProfile profile;

    if (!vhp_profile_parse(&profile, data, size, &error)) {
        g_assert_true(!profile.count && !profile.rows);
        check_complaint(error.cause, error.line, data, size);
        return 0;
    }
    check_written_again(&profile);
    for (size_t i = 0; i < G_N_ELEMENTS(mappings); i++) {
        check_walk(&profile, VHP_POLICY_HUGE, &mappings[i]);
        check_walk(&profile, VHP_POLICY_EAGER, &mappings[i]);
    }

    g_autoptr(GBytes) wide = as_utf16_with_crlf(data, size);

    if (wide) {
        check_same_rows(&profile, g_bytes_get_data(wide, NULL),
                        g_bytes_get_size(wide));
    }
    vhp_profile_clear(&profile);
    return 0;
}
