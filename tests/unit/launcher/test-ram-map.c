/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which of QEMU's blocks are guest RAM, from the calls that QEMU makes */
#include <sys/mman.h>

#include "options.h"
#include "ram-map.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

#define NEW_MAP(line) new_map(line, sizeof(line))

static VhpRamMap *new_map(const char *line, size_t size)
{
    g_autoptr(VhpQemuArgs) args = vhp_qemu_args_new(line, size, NULL);
    VhpRamMap *map = g_new0(VhpRamMap, 1);

    map->finder = vhp_ram_finder_new(args);
    return map;
}

static void free_map(VhpRamMap *map)
{
    vhp_ram_finder_clear(&map->finder);
    g_free(map);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(VhpRamMap, free_map)

static uint8_t *add(VhpRamMap *map, uint64_t size, bool is_backend)
{
    uint8_t *host = GSIZE_TO_POINTER((map->last_serial + 1) << 36);
    VhpRamBlock *block;

    g_assert_true(
        vhp_ram_add_block(map, (VhpRamBlock){ .host = host, .size = size }));
    block = vhp_ram_find(map, host, 1);
    vhp_ram_note_advice(map, block, MADV_MERGEABLE);
    vhp_ram_note_advice(map, block, MADV_HUGEPAGE);
    if (is_backend) {
        vhp_ram_note_advice(map, block, MADV_MERGEABLE);
    }
    return host;
}

static uint64_t frames_in(const VhpRamMap *map)
{
    VhpLayout *layout = vhp_ram_layout(map, 21);
    uint64_t frames = 0, end = 0;

    for (guint i = 0; i < layout->windows->len; i++) {
        const VhpWindow *window = &g_array_index(layout->windows, VhpWindow, i);

        g_assert_cmpuint(window->first, >=, end);
        end = window->first + window->count;
        frames += window->count;
    }
    vhp_layout_unref(layout);
    return frames;
}

static void test_without_kvm(void)
{
    g_autoptr(VhpRamMap) map = NEW_MAP("-m\0size=513,maxmem=1G");
    uint8_t *dimm;

    add(map, 513 * MIB, false);
    add(map, 256 * KIB, false);
    add(map, 64 * MIB, false);
    g_assert_cmpuint(frames_in(map), ==, 256);
    g_assert_true(vhp_ram_knows_addresses(map));
    dimm = add(map, 128 * MIB, true);
    g_assert_false(vhp_ram_knows_addresses(map));
    g_assert_cmpuint(frames_in(map), ==, 256 + 64);
    vhp_ram_remove_block(map, vhp_ram_find(map, dimm, 1));
    g_assert_cmpuint(frames_in(map), ==, 256);
}

static void test_unmergeable_ram_after_a_small_backend(void)
{
    g_autoptr(VhpRamMap) map = NEW_MAP("-readconfig\0/nonexistent");
    VhpSlot slot = { .size = GIB };

    add(map, 4 * MIB, true);
    slot.host = add(map, GIB, false);
    g_assert_true(vhp_ram_set_slot(map, slot));
    g_assert_cmpuint(frames_in(map), ==, 512);
}

static void test_device_memory_is_known_by_the_command_line(void)
{
    static const char line[] =
        "-object\0memory-backend-file,id=unseen,size=1G,readonly=on\0"
        "-object\0memory-backend-ram,id=a,size=1G\0"
        "-device\0virtio-pmem-pci,memdev=a\0-m\0001G,maxmem=4G";
    g_autoptr(VhpRamMap) map = NEW_MAP(line);
    VhpSlot pmem = { .id = 1, .address = 4 * GIB, .size = GIB };
    VhpSlot ram = { .size = GIB };

    pmem.host = add(map, GIB, true);
    ram.host = add(map, GIB, true);
    g_assert_true(vhp_ram_set_slot(map, pmem) && vhp_ram_set_slot(map, ram));
    g_assert_cmpuint(frames_in(map), ==, 512);
    g_assert_true(vhp_ram_is_guest_ram(map, vhp_ram_find(map, ram.host, 1)));
}

static void test_with_kvm(void)
{
    g_autoptr(VhpRamMap) map = NEW_MAP("-m\0size=3G,slots=1,maxmem=4G");
    uint8_t *ram = add(map, 3 * GIB, true), *ivshmem = add(map, 64 * MIB, true);
    uint8_t *flash = add(map, 4 * MIB, false),
            *video = add(map, 64 * MIB, false);
    uint8_t *dimm = add(map, 128 * MIB, false);
    VhpSlot slots[] = {
        { 0, 4 * GIB, GIB, ram + 2 * GIB, false, false },
        { 1, MIB, 2 * GIB - MIB, ram + MIB, false, false },
        { 2, 0, 640 * KIB, ram, false, false },
        { 3, 3 * GIB, 64 * MIB, ivshmem, false, false },
        { 4, 4 * GIB - 4 * MIB, 4 * MIB, flash, true, false },
        /* Like a window of qxl or virtio-gpu, it does not log changes. */
        { 5, 7 * GIB, 64 * MIB, video, false, false },
        { 6, 6 * GIB, 128 * MIB, dimm, false, false },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(slots); i++) {
        g_assert_true(vhp_ram_set_slot(map, slots[i]));
    }
    g_assert_cmpuint(frames_in(map), ==, 1536 - 1 + 64);
    g_assert_false(vhp_ram_is_logged(map));
    slots[1].dirty_logging = true;
    vhp_ram_set_slot(map, slots[1]);
    g_assert_true(vhp_ram_is_logged(map));

    vhp_ram_set_slot(map, (VhpSlot){ .id = 0 });
    vhp_ram_remove_block(map, vhp_ram_find(map, dimm, 1));
    g_assert_cmpuint(frames_in(map), ==, 1024 - 1);
}

static void test_options_reach_the_library(void)
{
    VhpRunOptions given = { .settings = { .budget = 128 * MIB,
                                          .weight = 300,
                                          .merge = VHP_MERGE_OFF },
                            .runtime_dir = "/a 'b",
                            .process_name = "-k vm" };
    g_auto(VhpRunOptions) got = { 0 };
    g_autofree char *text = vhp_run_options_to_text(&given);

    g_assert_true(vhp_run_options_from_text(&got, text, NULL));
    g_assert_cmpstr(got.runtime_dir, ==, given.runtime_dir);
    g_assert_cmpuint(got.settings.budget, ==, 128 * MIB);
    g_assert_cmpuint(got.settings.weight, ==, 300);
    g_assert_cmpint(got.settings.merge, ==, VHP_MERGE_OFF);
    g_assert_false(got.settings.promote);
    g_assert_cmpstr(got.process_name, ==, given.process_name);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/ram-map/without-kvm", test_without_kvm);
    g_test_add_func("/ram-map/with-kvm", test_with_kvm);
    g_test_add_func("/ram-map/small-backend-first",
                    test_unmergeable_ram_after_a_small_backend);
    g_test_add_func("/options/round-trip", test_options_reach_the_library);
    g_test_add_func("/ram/device-memory",
                    test_device_memory_is_known_by_the_command_line);
    return g_test_run();
}
