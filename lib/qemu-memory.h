/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a QEMU's command line says of its memory. See qemu-args.h. */
#ifndef VHP_QEMU_MEMORY_H
#define VHP_QEMU_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

typedef struct VhpQemuBackend {
    uint64_t size;
    bool is_file; /* a memfd too */
    bool is_ram; /* not ivshmem, an NVDIMM or virtio-pmem */
} VhpQemuBackend;

/* Returns VhpQemuBackend in the order that QEMU maps them, with that of -m. */
GArray *vhp_qemu_backends(const char *cmdline, size_t size);

/* Whether more RAM can be plugged in later */
bool vhp_qemu_can_grow(const char *cmdline, size_t size);

#endif
