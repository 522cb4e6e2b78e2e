/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Decides which of QEMU's blocks of memory are guest RAM, for a program inside
 * QEMU or outside it. The evidence is, best first:
 *
 * 1. Where KVM has a block in the guest. Only a program inside QEMU sees that.
 * 2. What the kernel has mapped. All sizes come from here.
 * 3. QEMU's options, which tell the use of the mapped blocks that match them.
 *
 * Only vhp_ram_finder_new() allocates, so a malloc() may call the rest.
 */
#ifndef VHP_GUEST_RAM_H
#define VHP_GUEST_RAM_H

#include "lib/qemu-memory.h"

/* No ROM or flash is as large. */
#define VHP_MIN_RAM_BYTES (UINT64_C(16) << 20)

typedef struct VhpBlockFacts {
    /* The caller sets these. */
    uint64_t size;
    bool is_file; /* a memfd too */
    bool is_named_file; /* other programs can open it; not on hugetlbfs */
    bool is_backend; /* QEMU is known to treat it as a memory backend */

    /* The finder sets these. */
    VhpMemoryUse use;
    uint64_t boot_offset; /* as in VhpDeclaredBlock */
    bool has_ram_slot; /* KVM has had it at an address of RAM */
} VhpBlockFacts;

/* A copy is good for vhp_is_guest_ram(), but not for adding blocks. */
typedef struct VhpRamFinder {
    /* Its blocks are those that nothing has matched yet. */
    VhpQemuMemory declared;
    unsigned unmatched_boot_blocks;
    bool has_boot_ram;
    bool boot_ram_is_named_file;
    uint64_t largest_unknown_size;

    bool has_kvm;
    /* Where KVM's slots of boot RAM end, below and above 4 GiB */
    uint64_t low_end;
    uint64_t high_end;
} VhpRamFinder;

VhpRamFinder vhp_ram_finder_new(const VhpQemuArgs *args);
void vhp_ram_finder_clear(VhpRamFinder *finder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VhpRamFinder, vhp_ram_finder_clear)

/* Call it once for each block, in the order that QEMU mapped them. */
void vhp_ram_finder_add_block(VhpRamFinder *finder, VhpBlockFacts *block);

/* Call it for each writable slot of KVM's, in the order that QEMU sets them. */
void vhp_ram_finder_add_slot(VhpRamFinder *finder, VhpBlockFacts *block,
                             uint64_t address, uint64_t size);

bool vhp_is_guest_ram(const VhpRamFinder *finder, const VhpBlockFacts *block);

/*
 * Whether the options put some of a block of guest RAM at guest addresses that
 * disagree, modulo a frame, with @origin: its host address, or its file offset.
 */
bool vhp_ram_is_out_of_step(const VhpRamFinder *finder,
                            const VhpBlockFacts *block, uint64_t origin);

#endif
