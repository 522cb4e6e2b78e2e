/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the daemon makes of sizes, names and messages. */
#include "lib/link-codec.h"
#include "lib/text.h"
#include "lib/share.h"

static void test_sizes(void)
{
    static const char *const good[] = { "256M",      "256m",    "256 MiB",
                                        "256MB",     "262144K", "268435456",
                                        "257M",      "0.25G",   "256Mi",
                                        "0.2509 gib" };
    static const char *const bad[] = {
        "",    "M",    "-2M", "1,5G", "1.G", ".5G",  "1e3M",
        "0.5", "0.5M", "256", "2X",   "2i",  "129T", "99999999999999999999999"
    };
    uint64_t frames;

    for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
        g_assert_true(vhp_parse_frames(good[i], &frames, NULL));
        g_assert_cmpuint(frames, ==, 128);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_assert_false(vhp_parse_frames(bad[i], &frames, NULL));
    }
    g_assert_true(vhp_parse_frames("None", &frames, NULL));
    g_assert_cmpuint(frames, ==, VHP_UNLIMITED);
}

static void test_clean_text(void)
{
    const char unterminated[] = { 'a', '\033', '\xff', '\xc3', '\xa9', 'z' };
    g_autofree char *clean = vhp_text_clean(unterminated, sizeof(unterminated));

    g_assert_cmpstr(clean, ==, "a\ufffd\ufffd\u00e9z");
}

static void test_messages_can_grow(void)
{
    /* A map with half of its fixed part, and two runs that are too long */
    uint8_t bytes[8 + 8 + 2 * 20] = {
        VHP_LINK_MAP, 0, 8, 0, 20, 0, 2, 0, 7, [36] = 9
    };
    VhpMessage message;
    VhpLinkQuery query = { 1, 1 };
    VhpLinkRun run;

    g_assert_cmpuint(vhp_message_parse(&message, bytes, 3), ==, 8);
    g_assert_cmpuint(vhp_message_parse(&message, bytes, sizeof(bytes)), ==,
                     sizeof(bytes));
    vhp_message_fixed(&message, &query);
    g_assert_cmpuint(query.id, ==, 7);
    g_assert_cmpuint(query.frame, ==, 0);
    vhp_message_item(&message, 1, &run);
    g_assert_cmpuint(run.first, ==, 9);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/input/sizes", test_sizes);
    g_test_add_func("/input/clean-text", test_clean_text);
    g_test_add_func("/input/messages-can-grow", test_messages_can_grow);
    return g_test_run();
}
