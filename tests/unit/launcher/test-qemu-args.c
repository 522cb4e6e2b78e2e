/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The reader of QEMU's options, and the variables that carry the library */
#include <glib/gstdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "environment.h"
#include "lib/guest-ram.h"

#define ROUNDS 2000
#define MIB (UINT64_C(1) << 20)

/* Bars part the arguments. The last one ends without a NUL. */
static VhpQemuArgs *parse(const char *words)
{
    size_t size = strlen(words);
    g_autofree char *line = g_memdup2(words, size);

    for (size_t i = 0; i < size; i++) {
        line[i] = (char)(line[i] == '|' ? '\0' : line[i]);
    }
    return vhp_qemu_args_new(line, size, NULL);
}

/* @before may end in -readconfig. */
static VhpQemuArgs *parse_with_file(const char *before, const char *text)
{
    g_autofree char *path = NULL;
    g_autofree char *words = NULL;
    int fd = g_file_open_tmp(NULL, &path, NULL);
    VhpQemuArgs *args;

    g_assert_cmpint(write(fd, text, strlen(text)), ==, (ssize_t)strlen(text));
    close(fd);
    words = g_strconcat(before, "|", path, NULL);
    args = parse(words);
    g_unlink(path);
    return args;
}

static char *random_text(const char *const *pieces, int count, int most)
{
    GString *text = g_string_new(NULL);

    for (int i = g_test_rand_int_range(1, most); i--;) {
        g_string_append(text, pieces[g_test_rand_int_range(0, count)]);
    }
    return g_string_free(text, false);
}

static void assert_chardev(VhpQemuArgs *parsed, const char *path)
{
    g_autoptr(VhpQemuArgs) args = parsed;
    const VhpQemuOption *chardev = vhp_qemu_find(args, "chardev", "id", "a");

    g_assert_cmpstr(vhp_qemu_get(chardev, "path"), ==, path);
    g_assert_cmpstr(vhp_qemu_get(chardev, "backend"), ==, "socket");
    g_assert_true(vhp_qemu_is_on(chardev, "server"));
}

static void test_each_syntax_gives_the_same_value(void)
{
    static const char *const pieces[] = { "a", ",",  "=",  "'", ":",
                                          " ", "{",  "}",  "[", "]",
                                          "#", "\\", "id", "-", "é" };

    for (int round = 0; round < ROUNDS / 10; round++) {
        g_autofree char *path = random_text(pieces, G_N_ELEMENTS(pieces), 12);
        g_autoptr(GString) list = g_string_new(path);
        g_autoptr(GString) json = g_string_new(path);
        g_autofree char *file = g_strdup_printf(
            "# path = \"no\"\n\n[chardev \"a\"]\n\tbackend = \"socket\"\n"
            "  path = \"%s\"\n#server = \"off\"\nserver = \"on\"\n[device]\n",
            path);

        g_string_replace(list, ",", ",,", 0);
        g_string_prepend(list, "-S|--chardev|socket,path=no,server,path=");
        assert_chardev(parse(g_string_append(list, ",id=a")->str), path);
        g_string_replace(json, "\\", "\\\\", 0);
        g_string_prepend(json, "-chardev|{'backend':'socket', \"path\" : \"");
        g_string_append(json,
                        "\",\"x\":[\"id\"],\"server\":true,\"id\":\"a\"}");
        assert_chardev(parse(json->str), path);
        assert_chardev(parse_with_file("-readconfig", file), path);
    }
}

/* Doctor reads any process's arguments. The sanitizers do the checking. */
static void test_any_text_is_survived(void)
{
    static const char *const pieces[] = {
        "|-m|",
        "|-object|",
        "|-device|",
        "|-numa|",
        "|-global|",
        "|-uuid|",
        "|-name|",
        "|",
        "-",
        ",",
        "=",
        "{",
        "}",
        "\"",
        "'",
        "\\",
        ":",
        "\n",
        "[",
        "]",
        " = \"",
        "[memory]\n",
        "[object \"a\"]\n",
        "node",
        "0x",
        "memory-backend-ram,id=a,",
        "memdev=a",
        "size=",
        "maxmem=",
        "slots=",
        "vgamem_mb=",
        "nodeid=",
        "0",
        "128",
        "99999999999999",
        "G",
        "\xff",
    };

    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *text = random_text(pieces, G_N_ELEMENTS(pieces), 40);
        g_autoptr(VhpQemuArgs) args =
            round % 10 ? parse(text) : parse_with_file("-readconfig", text);
        g_auto(VhpRamFinder) finder = vhp_ram_finder_new(args);
        g_autofree char *name = vhp_qemu_name(args);
        VhpBlockFacts block = { .size = 128 * MIB };
        uint8_t uuid[16];

        vhp_qemu_uuid(args, uuid);
        g_assert_true(!name || g_utf8_validate(name, -1, NULL));
        /* Whatever the options say, KVM's word on address zero stands. */
        vhp_ram_finder_add_block(&finder, &block);
        vhp_ram_finder_add_slot(&finder, &block, 0, block.size);
        g_assert_true(vhp_is_guest_ram(&finder, &block));
    }
}

static void test_limits(void)
{
    g_autoptr(GString) sections = g_string_new(NULL);
    g_autoptr(VhpQemuArgs) args = NULL;

    while (sections->len < MIB / 2) {
        g_string_append(sections, "[a]\n");
    }
    args = parse_with_file("-readconfig", sections->str);
    g_assert_cmpuint(args->options->len, ==, 16384);
}

static void test_names(void)
{
    static const char *const cases[][2] = {
        { "qemu|-name|debug-threads=on,guest=a,,b", "a,b" },
        { "qemu|-name|web,process=x|-m|1G|-name|debug-threads=on", "web" },
        { "qemu|-name", NULL },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(VhpQemuArgs) args = parse(cases[i][0]);
        g_autofree char *name = vhp_qemu_name(args);

        g_assert_cmpstr(name, ==, cases[i][1]);
    }
}

static void test_each_way_of_loading_ram(void)
{
    static const char *const lines[] = {
        "-S|-incoming|defer", /* libvirt and Incus */
        "-incoming|unix:/run/qemu-server/100.migrate|-S", /* Proxmox */
        "-loadstate|/dev/pve/vm-100-state-suspend",
        "--incoming|{\"channel-type\":\"main\"}",
        "-incoming|exec:cat saved",
        "-loadvm|one",
    };
    g_autoptr(VhpQemuArgs) fresh = parse("-name|incoming|-S");

    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autoptr(VhpQemuArgs) args = parse(lines[i]);

        g_assert_true(vhp_qemu_loads_ram(args));
    }
    g_assert_false(vhp_qemu_loads_ram(fresh));
}

static void test_ld_preload_comes_back_as_it_was(void)
{
    static const char *const pieces[] = { ":", " ", "/lib/a.so", "b", "" };

    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *before =
            round ? random_text(pieces, G_N_ELEMENTS(pieces), 6) : NULL;

        g_unsetenv("LD_PRELOAD");
        g_assert_true(!before || g_setenv("LD_PRELOAD", before, true));
        for (int launchers = 1 + round % 2; launchers--;) {
            vhp_environment_add("/usr/lib/" VHP_LIBRARY_NAME, "run");
        }
        vhp_environment_remove();
        g_assert_cmpstr(getenv("LD_PRELOAD"), ==, before);
        g_assert_null(getenv(VHP_OPTIONS_VARIABLE));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/args/syntaxes", test_each_syntax_gives_the_same_value);
    g_test_add_func("/args/any-text", test_any_text_is_survived);
    g_test_add_func("/args/limits", test_limits);
    g_test_add_func("/args/names", test_names);
    g_test_add_func("/args/loads-ram", test_each_way_of_loading_ram);
    g_test_add_func("/environment/round-trip",
                    test_ld_preload_comes_back_as_it_was);
    return g_test_run();
}
