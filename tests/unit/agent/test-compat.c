/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The files that users wrote for an earlier release mean what they meant. */
#include <glib.h>

#include "profile-file.h"
#include "settings.h"

static char *contents(const char *name)
{
    g_autofree char *path =
        g_build_filename(g_getenv("VHP_COMPAT"), name, NULL);
    char *text;

    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    return text;
}

static void test_settings(const void *release)
{
    g_autofree char *name = g_strconcat("agent-", release, ".conf", NULL);
    g_autofree char *profile = g_strconcat("profile-", release, ".csv", NULL);
    g_autofree char *text = contents(name);
    static VhpAgentSettings settings;
    const VhpGuestRules *rules = &settings.rules;
    const VhpProgram *program;
    VhpTextError error;

    g_assert_true(vhp_settings_parse(&settings, text, strlen(text), &error));
    g_assert_cmpuint(rules->promote, ==, VHP_SCOPE_ADVISED);
    g_assert_cmpuint(rules->mapped_percent, ==, 80);
    g_assert_cmpuint(rules->used_percent, ==, 10);
    g_assert_cmpuint(rules->bloat_percent, ==, 7);
    g_assert_cmpuint(rules->pressure_percent, ==, 8);
    g_assert_cmpuint(rules->promotions_per_second, ==, 32);
    g_assert_cmpuint(rules->cpu_percent, ==, 15);
    g_assert_cmpuint(rules->gain_us_per_s, ==, 500);
    g_assert_cmpuint(rules->horizon_seconds, ==, 700);
    program = vhp_settings_program(&settings, "/opt/example/server");
    g_assert_nonnull(program);
    g_assert_cmpuint(program->weight, ==, 300);
    g_assert_cmpstr(program->profile_path, ==, profile);
    vhp_settings_clear(&settings);
}

static void test_profile(const void *name)
{
    static const char *const rows[] = {
        "huge,mmap,0,len,<,0x4000000",
        "huge,mmap,250000000,section_off,>,0xa00000,section_off,<,0x3200000",
        "huge,data,415000000000,addr,>,0x1000,prot,=,0x3",
        "huge,code,1",
        "eager,heap,1,flags,=,0x22,fd,=,0xffffffffffffffff,off,=,0x0",
    };
    g_autofree char *text = contents(name);
    char row[VHP_ROW_TEXT_BYTES];
    VhpProfile profile;
    VhpTextError error;

    g_assert_true(vhp_profile_parse(&profile, text, strlen(text), &error));
    g_assert_cmpuint(profile.count, ==, G_N_ELEMENTS(rows));
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        vhp_row_format(&profile.rows[i], row);
        g_assert_cmpstr(row, ==, rows[i]);
    }
    vhp_profile_clear(&profile);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/compat/settings-v1", "v1", test_settings);
    g_test_add_data_func("/compat/settings-0.2.0", "0.2.0", test_settings);
    g_test_add_data_func("/compat/profile-v1", "profile-v1.csv", test_profile);
    g_test_add_data_func("/compat/profile-0.2.0", "profile-0.2.0.csv",
                         test_profile);
    return g_test_run();
}
