/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reading profiles and the configuration, and the agent's command line */
#include <glib.h>
#include <glib/gstdio.h>
#include <sys/wait.h>

#include "profile-file.h"
#include "settings.h"

#define CLEAN "huge,heap,1234567\neager,mmap,1,addr,>,0x1000,len,=,0x8\n"

/* The rows as they were read, or the error */
static char *read_profile(const void *bytes, size_t size)
{
    char text[VHP_ROW_TEXT_BYTES];
    VhpProfile profile;
    VhpTextError error;

    if (!vhp_profile_parse(&profile, bytes, size, &error)) {
        return g_strdup_printf("%u: %s", error.line, error.cause);
    }

    GString *rows = g_string_new(NULL);

    for (size_t i = 0; i < profile.count; i++) {
        vhp_row_format(&profile.rows[i], text);
        g_string_append_printf(rows, "%s\n", text);
    }
    vhp_profile_clear(&profile);
    return g_string_free(rows, false);
}

static void assert_starts(const char *text, const char *start)
{
    g_autofree char *head = g_strndup(text, strlen(start));

    g_assert_cmpstr(head, ==, start);
}

static void test_forms_read_alike(void)
{
    const char *const forms[] = {
        CLEAN,
        "huge;heap;1,234567E+06\neager;mmap;1e+0;addr;>;0x1000;len;=;8",
        "\xef\xbb\xbfhuge,heap,1234567\r\n\r\neager,mmap,1,addr,>,4096,len,=,010",
        "huge,heap,1234567\reager,mmap,1,addr,>,0X1000,len,=,8\r\x1a",
        " HUGE ,\tHeap,\xc2\xa0"
        "1234567\n# why\nEager, mmap, 1, ADDR, >, 0x1000, len, =, 8\n",
        "huge,heap,1234567 # the \"cache; it's hot\n"
        "eager,mmap,1,addr,>,0x1000,len,=,0x8,# why, and how\n",
        "sep=;\nPolicy;Section;Benefit\nhuge;heap;1.234.567;;;;;;\n;;;;\n"
        "eager;mmap;1,00;addr;>;0x1000;len;'=;8\n",
        "\"huge\",\"heap\",\"1,234,567\",,,\n"
        "eager,mmap,1.0,addr,\">\",\"4,096\",len,\"=\",=\"8\"\n",
        "huge\theap\t1,234,567\neager\tmmap\t1\taddr\t>\t0x1000\tlen\t=\t8\n",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autofree char *got = read_profile(forms[i], strlen(forms[i]));

        g_assert_cmpstr(got, ==, CLEAN);
    }
    for (int big = 0; big < 2; big++) {
        gsize size;
        g_autofree char *wide = g_convert(
            "\xef\xbb\xbf# \xf0\x9f\x98\x80\n" CLEAN, -1,
            big ? "UTF-16BE" : "UTF-16LE", "UTF-8", NULL, &size, NULL);
        g_autofree char *got = read_profile(wide, size);

        g_assert_cmpstr(got, ==, CLEAN);
    }
}

static void test_bad_rows(void)
{
    const char *const cases[][2] = {
        { "", "0: has no rows" },
        { "huge,heap,1\r\n\r\ntiny,heap,1", "3: the policy 'tiny'" },
        { "huge,stack,1", "1: the section 'stack'" },
        { "huge,heap", "1: a row starts with" },
        { "huge,heap,-1", "1: the benefit '-1'" },
        { "huge,heap,09", "1: the benefit '09'" },
        { "huge,heap,1.234", "1: the benefit '1.234'" },
        { "huge;heap;1,234", "1: the benefit '1,234'" },
        { "huge,heap,18446744073709551616", "1: the benefit '1844" },
        { "huge,heap,1,addr,<,1.4E+14",
          "1: the value '1.4E+14' may have been" },
        { "huge,heap,1,addr,>", "1: the condition 'addr'" },
        { "huge,heap,1,size,>,1", "1: the quantity 'size'" },
        { "huge,heap,1,addr,>=,1", "1: the operator '>='" },
        { "huge,heap,1,addr,,1", "1: column 5 is empty" },
        { "huge,heap,1,addr,>,0x", "1: the value '0x'" },
        { "huge,heap,1,addr,>,2,addr,<,1", "1: addr cannot be above 0x2" },
        { "huge,\"heap,1", "1: a quote is not closed" },
        { "\033[2J,heap,1", "1: the policy '\ufffd[2J'" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *got = read_profile(cases[i][0], strlen(cases[i][0]));

        assert_starts(got, cases[i][1]);
    }
}

static void assert_repeats(const char *start, const char *piece, int times,
                           const char *expected)
{
    g_autoptr(GString) text = g_string_new(start);

    while (times--) {
        g_string_append(text, piece);
    }

    g_autofree char *got = read_profile(text->str, text->len);

    assert_starts(got, expected);
}

static void test_limits(void)
{
    const char *longest = ",section_off,<,0xffffffffffffffff";
    g_autofree char *binary = read_profile("PK\3\4\0\0", 6);

    assert_starts(binary, "0: is not text");
    assert_repeats("", "huge,heap,1\n", VHP_PROFILE_MAX_ROWS, "huge,");
    assert_repeats("", "huge,heap,1\n", VHP_PROFILE_MAX_ROWS + 1,
                   "4097: no room");
    assert_repeats("huge,heap,1", longest, 8, "huge,");
    assert_repeats("huge,heap,1", longest, 9, "1: a row has at most 8");
    assert_repeats("#", "          ", 110000, "0: is larger than 1 MiB");
}

/* Whatever is accepted must read the same once it has been printed. */
static void test_damaged_files(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const char alphabet[] = ",;\t\"'= \r\n#[]./0x19\xff\xfe\xc2\xa0";
    int accepted = 0;

    for (int run = 0; run < 20000; run++) {
        char text[] = CLEAN;
        char config[] = "[agent]\npromote='all'\n[program \"/a\"]\nprofile=b\n";
        char *victim = run % 2 ? text : config;
        size_t size = strlen(victim);
        VhpAgentSettings settings;
        VhpTextError error;

        for (int i = 0; i <= run % 5; i++) {
            victim[g_rand_int_range(random, 0, size)] =
                alphabet[g_rand_int_range(random, 0, sizeof(alphabet))];
        }
        if (vhp_settings_parse(&settings, victim, size, &error)) {
            vhp_settings_clear(&settings);
        }

        g_autofree char *first = read_profile(victim, size);

        if (!g_ascii_isdigit(*first)) {
            g_autofree char *second = read_profile(first, strlen(first));

            g_assert_cmpstr(first, ==, second);
            accepted++;
        }
    }
    g_assert_cmpint(accepted, >, 100);
}

static void test_settings(void)
{
    const char text[] =
        "\xef\xbb\xbf[ Agent ]\r\nPromote = Advised ; why\r\n"
        "Bloat_Percent=0\r\n[program \"/opt/my db\"]\r\n"
        "weight = 300\r\nprofile = 'a#1.csv'\r\n[program /b]\r\n"
        "promote = off";
    VhpAgentSettings settings;
    VhpTextError error;

    g_assert_true(vhp_settings_parse(&settings, text, strlen(text), &error));
    g_assert_cmpint(settings.rules.promote, ==, VHP_SCOPE_ADVISED);
    g_assert_cmpuint(settings.rules.bloat_percent, ==, 0);
    g_assert_cmpuint(vhp_settings_program(&settings, "/opt/my db")->weight, ==,
                     300);
    g_assert_cmpstr(settings.programs[0].profile_path, ==, "a#1.csv");
    g_assert_cmpuint(vhp_settings_program(&settings, "/b")->weight, ==, 100);
    g_assert_cmpint(settings.programs[0].promote, ==, VHP_SCOPE_ALL);
    g_assert_cmpint(settings.programs[1].promote, ==, VHP_SCOPE_OFF);
    g_assert_null(vhp_settings_program(&settings, "/c"));
    vhp_settings_clear(&settings);
}

static void test_sample_shows_the_defaults(void)
{
    g_autoptr(GRegex) setting =
        g_regex_new("^#(?=\\S)", G_REGEX_MULTILINE, 0, NULL);
    g_autofree char *sample = NULL;
    VhpAgentSettings settings;
    VhpTextError error;

    g_assert_true(
        g_file_get_contents(g_getenv("VHP_AGENT_SAMPLE"), &sample, NULL, NULL));

    g_autofree char *text =
        g_regex_replace(setting, sample, -1, 0, "", 0, NULL);

    g_assert_true(vhp_settings_parse(&settings, text, strlen(text), &error));
    g_assert_cmpmem(&settings.rules, sizeof(settings.rules),
                    &vhp_default_guest_rules, sizeof(settings.rules));
    g_assert_cmpuint(settings.count, ==, 1);
    vhp_settings_clear(&settings);
}

static void test_check_config(void)
{
    const char *const cases[][2] = {
        { "[program /bin/sh]\nprofile = good.csv",
          "weight 100, 2 profile rows" },
        { "[program /bin/sh]\nprofile = bad.csv", "bad.csv:2: the section" },
        { "[program /bin/sh]\nprofile = none.csv", "none.csv: No such file" },
        { "[program /bin/sh]\n[program /bin/../bin/sh]",
          "conf:2: line 1 already" },
        { "[program sh]", "conf:1: a program needs its full path" },
        { "[program /bin/sh]\nweight = 0", "conf:2: weight is '0'" },
        { "[agent]\nversion = 2", "conf:2: version is '2'" },
        { "[agent]\n\ncpu-percent = 5%", "conf:3: cpu-percent is '5%'" },
        { "[agent]\npromote = some", "conf:2: promote is 'some'" },
        { "[program /bin/sh]\npromote = no", "conf:2: promote is 'no'" },
        { "[agent]\npromote", "conf:2: expected 'key = value'" },
        { "promote = all", "conf:1: 'promote = all' comes before" },
        { "[agent]\npromote = 'all", "conf:2: the quote is not closed" },
        { "[program /bin/sh]\nprofile = 'tis.csv", "'tis.csv: No such file" },
        { "[daemon]", "conf:1: the sections are" },
    };
    const char *const files[][2] = { { "good.csv", CLEAN },
                                     { "bad.csv", "\nhuge,x,1" },
                                     { "conf", "" } };
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_ptr_array_add(paths, g_build_filename(folder, files[i][0], NULL));
        g_assert_true(
            g_file_set_contents(paths->pdata[i], files[i][1], -1, NULL));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const char *argv[] = { g_getenv("VHP_AGENT"), "check-config",
                               paths->pdata[2], NULL };
        g_autofree char *out = NULL;
        g_autofree char *err = NULL;
        int status;

        g_assert_true(g_file_set_contents(argv[2], cases[i][0], -1, NULL));
        g_assert_true(g_spawn_sync(NULL, (char **)argv, NULL, 0, NULL, NULL,
                                   &out, &err, &status, NULL));
        g_test_message("%s%s", out, err);
        g_assert_cmpint(WEXITSTATUS(status), ==, i ? 2 : 0);
        g_assert_nonnull(strstr(i ? err : out, cases[i][1]));
    }
    for (size_t i = 0; i < paths->len; i++) {
        g_remove(paths->pdata[i]);
    }
    g_rmdir(folder);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/profile/forms", test_forms_read_alike);
    g_test_add_func("/profile/bad-rows", test_bad_rows);
    g_test_add_func("/profile/limits", test_limits);
    g_test_add_func("/damaged", test_damaged_files);
    g_test_add_func("/settings/read", test_settings);
    g_test_add_func("/settings/sample", test_sample_shows_the_defaults);
    g_test_add_func("/settings/check", test_check_config);
    return g_test_run();
}
