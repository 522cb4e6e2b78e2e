/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The memory that a QEMU's options declare. guest-ram.h compares it with what
 * QEMU has really mapped.
 */
#ifndef VHP_QEMU_MEMORY_H
#define VHP_QEMU_MEMORY_H

#include "lib/qemu-args.h"

typedef enum VhpMemoryUse {
    VHP_USE_UNKNOWN, /* no option says what it is for */
    VHP_USE_BOOT_RAM, /* the memory of -m, or of a NUMA node */
    VHP_USE_DIMM, /* virtio-mem too */
    VHP_USE_DEVICE, /* a backend of ivshmem, an NVDIMM, CXL, NVMe and so on */
    VHP_USE_VIDEO, /* a size that a display device probably allocates */
} VhpMemoryUse;

typedef struct VhpDeclaredBlock {
    uint64_t size;
    VhpMemoryUse use;
    bool is_file; /* a memfd too */
    uint64_t boot_offset; /* the size of the NUMA nodes before this one */
} VhpDeclaredBlock;

/* Sizes are in bytes. */
typedef struct VhpQemuMemory {
    GArray *blocks; /* VhpDeclaredBlock, in the order that QEMU maps them */
    /* The guest addresses that x86 boards reserve for DIMMs; zero if none */
    uint64_t hotplug_size;
    /* The limit that max-ram-below-4g puts on boot RAM there; zero if none */
    uint64_t low_limit;
    bool is_complete; /* false if a configuration file could not be read */
} VhpQemuMemory;

VhpQemuMemory vhp_qemu_memory(const VhpQemuArgs *args);
void vhp_qemu_memory_clear(VhpQemuMemory *memory);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VhpQemuMemory, vhp_qemu_memory_clear)

/* The size of all declared blocks together */
uint64_t vhp_qemu_memory_total(const VhpQemuMemory *memory);

#endif
