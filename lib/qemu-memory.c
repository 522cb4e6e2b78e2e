/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/qemu-memory.h"

#include <string.h>

#include "lib/qemu-args.h"
#include "lib/text.h"

#define DEFAULT_RAM "128"
#define RAM_ALIGNMENT 8192

/* The first part, if it has no name; or else the property @name */
static char *subject_of(const char *argument, const char *name)
{
    size_t length = strcspn(argument, ",={");

    return length && argument[length] != '=' ? g_strndup(argument, length) :
           vhp_qemu_property(argument, name) ?:
                                               g_strdup("");
}

static uint64_t bytes_of(const char *text)
{
    uint64_t bytes;

    return text && vhp_parse_bytes(text, &bytes, NULL) ? bytes : 0;
}

static bool is_device_memory(const char *cmdline, size_t size, const char *id)
{
    const char *device = vhp_qemu_find(cmdline, size, "device", "memdev", id);
    g_autofree char *driver = subject_of(device ?: "", "driver");

    return g_str_has_prefix(driver, "ivshmem") ||
           g_str_has_prefix(driver, "virtio-pmem") ||
           g_str_equal(driver, "nvdimm");
}

/* Whether a node or the machine takes it in place of the backend of -m */
static bool is_boot_ram(const char *cmdline, size_t size, const char *id)
{
    return vhp_qemu_find(cmdline, size, "numa", "memdev", id) ||
           vhp_qemu_find(cmdline, size, "machine", "memory-backend", id) ||
           vhp_qemu_find(cmdline, size, "M", "memory-backend", id);
}

static VhpQemuBackend default_backend(const char *cmdline, size_t size)
{
    g_autofree char *amount =
        subject_of(vhp_qemu_option(cmdline, size, "m") ?: DEFAULT_RAM, "size");
    /* Only here, a number without a unit means MiB. */
    g_autofree char *text = g_strconcat(
        amount, amount[strspn(amount, "0123456789")] ? "" : "M", NULL);

    return (VhpQemuBackend){
        .size = bytes_of(text) + -bytes_of(text) % RAM_ALIGNMENT,
        .is_file = vhp_qemu_option(cmdline, size, "mem-path"),
        .is_ram = true,
    };
}

GArray *vhp_qemu_backends(const char *cmdline, size_t size)
{
    GArray *backends = g_array_new(false, false, sizeof(VhpQemuBackend));
    const char *end = cmdline + size, *object = cmdline;
    bool has_boot_ram = false;
    VhpQemuBackend backend;

    while ((object = vhp_qemu_option(object, end - object, "object"))) {
        g_autofree char *type = subject_of(object, "qom-type");
        g_autofree char *id = vhp_qemu_property(object, "id");
        g_autofree char *amount = vhp_qemu_property(object, "size");

        if (g_str_has_prefix(type, "memory-backend-")) {
            backend = (VhpQemuBackend){
                .size = bytes_of(amount),
                .is_file = !g_str_equal(type, "memory-backend-ram"),
                .is_ram = !is_device_memory(cmdline, size, id),
            };
            g_array_append_val(backends, backend);
            has_boot_ram |= is_boot_ram(cmdline, size, id);
        }
    }
    if (!has_boot_ram) {
        backend = default_backend(cmdline, size);
        g_array_append_val(backends, backend);
    }
    return backends;
}

bool vhp_qemu_can_grow(const char *cmdline, size_t size)
{
    g_autofree char *most =
        vhp_qemu_property(vhp_qemu_option(cmdline, size, "m"), "maxmem");

    return most;
}
