/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What hugepagectl makes of maps, tables and /proc. */
#include "output.h"
#include "picture.h"
#include "lib/qemu-args.h"
#include "survey.h"

static void test_picture_scales(void)
{
    static const char map[] =
        "{\"version\":1,\"runs\":["
        "{\"first\":0,\"count\":5,\"host\":\"huge\",\"guest\":\"huge\"},"
        "{\"first\":5,\"count\":5,\"host\":\"base\",\"guest\":\"base\"},"
        "{\"first\":2048,\"count\":2,\"host\":\"base\",\"guest\":\"huge\"},"
        "{\"first\":2050,\"count\":3,\"host\":\"huge\",\"guest\":\"free\"}]}";
    g_autoptr(JsonObject) document = vhp_document_parse(map, strlen(map), NULL);
    g_autoptr(GPtrArray) runs = vhp_json_objects(document, "runs");
    g_autoptr(VhpPicture) picture =
        vhp_picture_new(runs, 4, vhp_shade_of_pages);
    g_autofree char *text = vhp_picture_text(picture, "vm", false);

    g_assert_true(g_str_has_prefix(text, "vm: one cell is 8M\n      0 #-gh\n"));
    g_assert_nonnull(strstr(text, "10M # aligned"));
}

static void test_table_aligns_wide_text(void)
{
    g_autoptr(VhpTable) table = vhp_table_new("VM\t>N");

    vhp_table_add(table, g_strdup("\u65e5\u672c"));
    vhp_table_add(table, g_strdup("10"));

    g_autofree char *text = vhp_table_render(table);

    g_assert_cmpstr(text, ==, "VM     N\n\u65e5\u672c  10\n");
}

static void test_smaps_counts_guest_ram_only(void)
{
    VhpRamUsage ram = vhp_survey_smaps(
        "Size: 64 kB\nRss: 32 kB\nAnonHugePages: 16 kB\nVmFlags: rd wr dc hg\n"
        "Size: 99 kB\nRss: 99 kB\nAnonHugePages: 99 kB\nVmFlags: rd wr ex hg\n"
        "Size: 99 kB\nRss: 99 kB\nAnonHugePages: 99 kB\nVmFlags: rd wr\n"
        "Size: 8 kB\nRss: 0 kB\nPrivate_Hugetlb: 8 kB\nVmFlags: rd wr ht\n");

    g_assert_cmpuint(ram.size, ==, 72 << 10);
    g_assert_cmpuint(ram.resident, ==, 40 << 10);
    g_assert_cmpuint(ram.huge, ==, 24 << 10);
}

static void test_guest_names(void)
{
    static const char libvirt[] = "qemu\0-name\0debug-threads=on,guest=a,,b";
    static const char plain[] = "qemu\0-name\0web,process=x\0-m\0001G";
    static const char cut[] = "qemu\0-name";
    g_autofree char *first = vhp_qemu_name(libvirt, sizeof(libvirt));
    g_autofree char *second = vhp_qemu_name(plain, sizeof(plain));

    g_assert_cmpstr(first, ==, "a,b");
    g_assert_cmpstr(second, ==, "web");
    g_assert_null(vhp_qemu_name(cut, sizeof(cut)));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/picture/scales", test_picture_scales);
    g_test_add_func("/table/wide-text", test_table_aligns_wide_text);
    g_test_add_func("/survey/smaps", test_smaps_counts_guest_ram_only);
    g_test_add_func("/survey/names", test_guest_names);
    return g_test_run();
}
