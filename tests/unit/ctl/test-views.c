/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What hugepagectl makes of maps, tables and /proc. */
#include "output.h"
#include "picture.h"
#include "mappings.h"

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

#define MIB (UINT64_C(1) << 20)

/* Maps downwards from *@top, as Linux does. A block ends in a guard page. */
static void map(GString *smaps, uint64_t *top, uint64_t mib, const char *rest,
                bool guarded)
{
    uint64_t end = *top - (guarded ? 2 * MIB : 0);
    g_autofree char *guard = g_strdup_printf(
        "%lx-%lx ---p 0 00:00 0\nSize: 4 kB\nVmFlags: mr\n", end, end + 4096);
    g_autofree char *text = g_strdup_printf(
        "%lx-%lx rw-p 0 00:00 0\nSize: %lu kB\nRss: %lu kB\n%s\n%s",
        end - mib * MIB, end, mib << 10, mib << 10, rest, guarded ? guard : "");

    g_string_prepend(smaps, text);
    *top = end - mib * MIB;
}

static void test_smaps_counts_guest_ram_only(void)
{
    static const char fixed[] =
        "qemu\0-m\0size=65536k\0-object\0"
        "{\"qom-type\":\"memory-backend-ram\",\"id\":\"a\",\"size\":67108864}\0"
        "-device\0{\"driver\":\"ivshmem-plain\",\"memdev\":\"a\"}";
    static const char growing[] = "qemu\0-m\00064,slots=1,maxmem=1G";
    g_autoptr(GString) smaps = g_string_new(NULL);
    uint64_t top = UINT64_C(1) << 46;
    g_autoptr(VhpQemuArgs) fixed_args =
        vhp_qemu_args_new(fixed, sizeof(fixed), NULL);
    g_autoptr(VhpQemuArgs) growing_args =
        vhp_qemu_args_new(growing, sizeof(growing), NULL);
    VhpRamUsage ram;

    map(smaps, &top, 64, "VmFlags: rd wr ex hg", true);
    map(smaps, &top, 64, "VmFlags: rd wr hg", true);
    g_assert_false(vhp_mappings_look_like_qemu(smaps->str));
    /* Advice has cut the RAM in two. Then come video memory and a DIMM. */
    map(smaps, &top, 60, "AnonHugePages: 2048 kB\nVmFlags: rd wr dc nh", true);
    map(smaps, &top, 4, "AnonHugePages: 4096 kB\nVmFlags: rd wr dc hg", false);
    map(smaps, &top, 16, "VmFlags: rd wr dc hg", true);
    map(smaps, &top, 256, "VmFlags: rd wr dc hg", true);
    g_assert_true(vhp_mappings_look_like_qemu(smaps->str));

    ram = vhp_mappings_guest_ram(smaps->str, "", fixed_args);
    g_assert_cmpuint(ram.size, ==, 64 * MIB);
    g_assert_cmpuint(ram.huge, ==, 6 * MIB);
    ram = vhp_mappings_guest_ram(smaps->str, "", growing_args);
    g_assert_cmpuint(ram.resident, ==, (64 + 256) * MIB);
}

static void test_a_file_cannot_pose_as_a_vcpu(void)
{
    g_assert_true(vhp_mappings_use_kvm(
        "1000-2000 rw-p 00000000 00:00 0 \n"
        "2000-5000 rw-s 00000000 00:10 1061     anon_inode:kvm-vcpu:0\n"));
    g_assert_false(vhp_mappings_use_kvm(
        "2000-5000 rw-s 00000000 00:10 1061     /a anon_inode:kvm-vcpu:0\n"));
}

static void test_shortened_text_fits(void)
{
    static const char name[] = "\u65e5\u672c-instance-e\u0301-0000002a";

    for (size_t width = 1; width < 30; width++) {
        g_autofree char *text = vhp_text_shorten(name, width);

        g_assert_cmpuint(vhp_text_width(text), <=, width);
        g_assert_true(g_utf8_validate(text, -1, NULL));
        g_assert_true(width < 4 || g_str_has_suffix(text, "2a"));
        g_assert_true((width >= 24) == g_str_equal(text, name));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/picture/scales", test_picture_scales);
    g_test_add_func("/table/wide-text", test_table_aligns_wide_text);
    g_test_add_func("/table/shorten", test_shortened_text_fits);
    g_test_add_func("/survey/smaps", test_smaps_counts_guest_ram_only);
    g_test_add_func("/survey/vcpu", test_a_file_cannot_pose_as_a_vcpu);
    return g_test_run();
}
