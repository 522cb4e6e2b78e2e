/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/qemu-memory.h"

#include <string.h>

#include "lib/text.h"

#define MIB (UINT64_C(1) << 20)
#define DEFAULT_RAM "128"
#define RAM_ALIGNMENT 8192
/* A board reserves this much more for each DIMM slot, to align the DIMM. */
#define SLOT_PADDING (1024 * MIB)
#define MAX_SLOTS 256

/* Returns zero for NULL, and for text that is no size. */
static uint64_t bytes_of(const char *text)
{
    uint64_t bytes;

    if (text && g_str_has_prefix(text, "0x")) {
        return MIN(g_ascii_strtoull(text, NULL, 16), VHP_MAX_SIZE_BYTES);
    }
    return text && vhp_parse_bytes(text, &bytes, NULL) ? bytes : 0;
}

/* "-m KEY=VALUE" is short for "-machine memory.MEMBER=VALUE". */
static const char *memory_setting(const VhpQemuArgs *args, const char *key,
                                  const char *long_key)
{
    return vhp_qemu_setting(args, "m", key) ?:
               vhp_qemu_setting(args, "machine", long_key);
}

static const char *backend_id(const VhpQemuOption *object)
{
    const char *type = vhp_qemu_get(object, "qom-type") ?: "";

    return g_str_has_prefix(type, "memory-backend-") ?
               vhp_qemu_get(object, "id") :
               NULL;
}

static uint64_t node_number(const VhpQemuOption *node, uint64_t position)
{
    const char *number = vhp_qemu_get(node, "nodeid");

    return number ? bytes_of(number) : position;
}

/* Adds up the nodes whose numbers are below that of @node. */
static uint64_t offset_of_node(const VhpQemuArgs *args,
                               const VhpQemuOption *node)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    const VhpQemuOption *other;
    uint64_t offset = 0;
    guint position = 0;

    for (guint i = 0; (other = vhp_qemu_next(args, "numa", &i));) {
        if (vhp_qemu_is_on(other, "node") || other == node ||
            !g_strcmp0(vhp_qemu_get(other, "type"), "node")) {
            position = other == node ? nodes->len : position;
            g_ptr_array_add(nodes, (void *)other);
        }
    }
    for (guint i = 0; i < nodes->len; i++) {
        const char *id = vhp_qemu_get(nodes->pdata[i], "memdev");

        if (node_number(nodes->pdata[i], i) < node_number(node, position)) {
            offset += bytes_of(
                vhp_qemu_get(vhp_qemu_find(args, "object", "id", id), "size"));
        }
    }
    return offset;
}

/* Devices name a backend in properties such as memdev, pmrdev and lsa. */
static gboolean names_backend(void *key, void *value, void *id)
{
    return g_str_equal(value, id) &&
           (g_str_has_suffix(key, "memdev") || g_str_equal(key, "pmrdev") ||
            g_str_equal(key, "lsa"));
}

static VhpMemoryUse use_of(const VhpQemuArgs *args, const char *id)
{
    if (!g_strcmp0(vhp_qemu_setting(args, "machine", "memory-backend"), id) ||
        vhp_qemu_find(args, "numa", "memdev", id)) {
        return VHP_USE_BOOT_RAM;
    }
    for (guint i = 0; i < args->options->len; i++) {
        const VhpQemuOption *option = args->options->pdata[i];
        const char *driver = vhp_qemu_get(option, "driver") ?: "";

        if (g_hash_table_find(option->properties, names_backend, (void *)id)) {
            return g_str_equal(driver, "pc-dimm") ||
                           g_str_equal(driver, "hv-balloon") ||
                           g_str_has_prefix(driver, "virtio-mem") ?
                       VHP_USE_DIMM :
                       VHP_USE_DEVICE;
        }
    }
    return VHP_USE_UNKNOWN;
}

static void add_backends(GArray *blocks, const VhpQemuArgs *args)
{
    const VhpQemuOption *object;

    for (guint i = 0; (object = vhp_qemu_next(args, "object", &i));) {
        const char *id = backend_id(object);
        const VhpQemuOption *node = vhp_qemu_find(args, "numa", "memdev", id);
        /* QEMU maps such a file read-only, and we look at no such mapping. */
        bool is_rom = vhp_qemu_is_on(object, "readonly") &&
                      g_strcmp0(vhp_qemu_get(object, "rom"), "off") != 0;

        if (id && !is_rom) {
            VhpDeclaredBlock block = {
                .size = bytes_of(vhp_qemu_get(object, "size")),
                .use = use_of(args, id),
                .is_file = !g_str_equal(vhp_qemu_get(object, "qom-type"),
                                        "memory-backend-ram"),
                .boot_offset = node ? offset_of_node(args, node) : 0,
            };

            g_array_append_val(blocks, block);
        }
    }
}

static uint64_t boot_ram_in(const GArray *blocks)
{
    uint64_t size = 0;

    for (guint i = 0; i < blocks->len; i++) {
        const VhpDeclaredBlock *block =
            &g_array_index(blocks, VhpDeclaredBlock, i);

        size += block->use == VHP_USE_BOOT_RAM ? block->size : 0;
    }
    return size;
}

static void add_default_backend(GArray *blocks, const VhpQemuArgs *args)
{
    const char *given = memory_setting(args, "size", "memory.size");
    const char *amount = given ?: DEFAULT_RAM;
    /* In this option alone, a number without a unit means MiB. */
    g_autofree char *text = g_strconcat(
        amount, amount[strspn(amount, "0123456789")] ? "" : "M", NULL);
    VhpDeclaredBlock block = {
        .size = bytes_of(text) + -bytes_of(text) % RAM_ALIGNMENT,
        .use = VHP_USE_BOOT_RAM,
        .is_file = vhp_qemu_has(args, "mem-path"),
    };

    /* An unread file may well have the size. */
    if (given || !args->unread_file) {
        g_array_append_val(blocks, block);
    }
}

/* The value that a -device or a -global gives to a device's property */
static uint64_t device_figure(const VhpQemuOption *option, const char *name)
{
    GHashTableIter iter;
    void *key, *value;

    if (!g_strcmp0(vhp_qemu_get(option, "property"), name)) {
        return bytes_of(vhp_qemu_get(option, "value"));
    }
    g_hash_table_iter_init(&iter, option->properties);
    while (g_hash_table_iter_next(&iter, &key, &value)) {
        const char *dot = strrchr(key, '.');

        if (g_str_equal(dot ? dot + 1 : key, name)) {
            return bytes_of(value);
        }
    }
    return 0;
}

static void add_video_block(GArray *blocks, uint64_t size)
{
    VhpDeclaredBlock block = { .size = 1, .use = VHP_USE_VIDEO };

    /* A PCI BAR's size is a power of two. */
    while (block.size < MIN(size, VHP_MAX_SIZE_BYTES)) {
        block.size *= 2;
    }
    if (size) {
        g_array_append_val(blocks, block);
    }
}

/* The default sizes are too small to be mistaken for RAM. */
static void add_video_memory(GArray *blocks, const VhpQemuOption *option)
{
    bool is_qxl = g_str_has_prefix(vhp_qemu_get(option, "driver") ?: "", "qxl");
    uint64_t screen = MAX(device_figure(option, "vgamem_mb") * MIB,
                          device_figure(option, "vgamem"));
    uint64_t ram = MAX(device_figure(option, "ram_size_mb") * MIB,
                       device_figure(option, "ram_size"));
    uint64_t vram = MAX(device_figure(option, "vram_size_mb") * MIB,
                        device_figure(option, "vram_size"));

    add_video_block(blocks, MAX(ram, is_qxl ? 2 * screen : screen));
    add_video_block(blocks,
                    MAX(vram, device_figure(option, "vram64_size_mb") * MIB));
}

static uint64_t hotplug_size(const VhpQemuArgs *args, uint64_t boot_ram)
{
    uint64_t most = bytes_of(memory_setting(args, "maxmem", "memory.max-size"));
    uint64_t slots = bytes_of(memory_setting(args, "slots", "memory.slots"));

    return most > boot_ram ?
               most - boot_ram + MIN(slots, MAX_SLOTS) * SLOT_PADDING :
               0;
}

VhpQemuMemory vhp_qemu_memory(const VhpQemuArgs *args)
{
    GArray *blocks = g_array_new(false, false, sizeof(VhpDeclaredBlock));

    add_backends(blocks, args);
    if (!boot_ram_in(blocks)) {
        add_default_backend(blocks, args);
    }
    for (guint i = 0; i < args->options->len; i++) {
        const VhpQemuOption *option = args->options->pdata[i];

        if (g_str_equal(option->name, "device") ||
            g_str_equal(option->name, "global")) {
            add_video_memory(blocks, option);
        }
    }
    return (VhpQemuMemory){
        .blocks = blocks,
        .hotplug_size = hotplug_size(args, boot_ram_in(blocks)),
        .low_limit =
            bytes_of(vhp_qemu_setting(args, "machine", "max-ram-below-4g")),
        .is_complete = !args->unread_file,
    };
}

void vhp_qemu_memory_clear(VhpQemuMemory *memory)
{
    g_clear_pointer(&memory->blocks, g_array_unref);
}

uint64_t vhp_qemu_memory_total(const VhpQemuMemory *memory)
{
    uint64_t size = 0;

    for (guint i = 0; i < memory->blocks->len; i++) {
        size += g_array_index(memory->blocks, VhpDeclaredBlock, i).size;
    }
    return size;
}
