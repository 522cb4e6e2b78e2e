/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/guest-ram.h"

#include "lib/text.h"

#define GIB (UINT64_C(1) << 30)
#define HIGH_MEMORY (4 * GIB)
/* Linux takes no smaller DIMM, and no device has as much memory by default. */
#define MIN_DIMM_BYTES (UINT64_C(128) << 20)

static const VhpDeclaredBlock *declared_at(const VhpRamFinder *finder,
                                           guint index)
{
    return &g_array_index(finder->declared.blocks, VhpDeclaredBlock, index);
}

VhpRamFinder vhp_ram_finder_new(const VhpQemuArgs *args)
{
    VhpRamFinder finder = { .declared = vhp_qemu_memory(args),
                            .high_end = HIGH_MEMORY };

    for (guint i = 0; i < finder.declared.blocks->len; i++) {
        finder.unmatched_boot_blocks +=
            declared_at(&finder, i)->use == VHP_USE_BOOT_RAM;
    }
    return finder;
}

void vhp_ram_finder_clear(VhpRamFinder *finder)
{
    vhp_qemu_memory_clear(&finder->declared);
}

/*
 * Returns the index of the first declared block that fits, or -1. The kernel
 * shows shared anonymous memory as a file, so a file can fit either kind.
 */
static int find_declared(const VhpRamFinder *finder, const VhpBlockFacts *block)
{
    int second_best = -1;

    for (int i = 0; i < (int)finder->declared.blocks->len; i++) {
        const VhpDeclaredBlock *declared = declared_at(finder, i);

        if (declared->size != block->size) {
            continue;
        }
        if (declared->is_file == block->is_file) {
            return i;
        }
        if (block->is_file && !block->is_named_file && second_best < 0) {
            second_best = i;
        }
    }
    return second_best;
}

void vhp_ram_finder_add_block(VhpRamFinder *finder, VhpBlockFacts *block)
{
    int index = find_declared(finder, block);

    if (index >= 0) {
        block->use = declared_at(finder, index)->use;
        block->boot_offset = declared_at(finder, index)->boot_offset;
        g_array_remove_index(finder->declared.blocks, index);
    }
    if (block->use == VHP_USE_BOOT_RAM) {
        finder->unmatched_boot_blocks--;
        finder->has_boot_ram = true;
        finder->boot_ram_is_named_file |= block->is_named_file;
    } else if (block->use == VHP_USE_UNKNOWN) {
        finder->largest_unknown_size =
            MAX(finder->largest_unknown_size, block->size);
    }
}

/* Whether we have all the options, and QEMU has mapped what they declare */
static bool options_hold(const VhpRamFinder *finder)
{
    return finder->declared.is_complete && !finder->unmatched_boot_blocks;
}

/*
 * NVDIMMs, virtio-pmem and ivshmem exist to keep or share a file. A DIMM has a
 * named file only in a VM whose other RAM has one.
 */
static bool is_devices_file(const VhpRamFinder *finder,
                            const VhpBlockFacts *block)
{
    return block->is_named_file && finder->has_boot_ram &&
           !finder->boot_ram_is_named_file;
}

/* The 64-bit windows of PCI devices lie above the area for DIMMs. */
static bool is_in_hotplug_area(const VhpRamFinder *finder, uint64_t address)
{
    uint64_t start = finder->high_end + -finder->high_end % GIB;

    return address >= start && address - start < finder->declared.hotplug_size;
}

static bool is_ram_slot(const VhpRamFinder *finder, const VhpBlockFacts *block,
                        uint64_t address)
{
    if (!address || block->use == VHP_USE_BOOT_RAM ||
        block->use == VHP_USE_DIMM) {
        return true;
    }
    if (block->use == VHP_USE_DEVICE || block->size < VHP_MIN_RAM_BYTES ||
        is_devices_file(finder, block)) {
        return false;
    }
    if (options_hold(finder)) {
        return is_in_hotplug_area(finder, address);
    }
    /* The next NUMA node, or else any backend that is not in the PCI hole */
    return (address == finder->low_end && address >= VHP_MIN_RAM_BYTES) ||
           (address >= HIGH_MEMORY && block->is_backend);
}

void vhp_ram_finder_add_slot(VhpRamFinder *finder, VhpBlockFacts *block,
                             uint64_t address, uint64_t size)
{
    finder->has_kvm = true;
    /*
     * A block stays RAM while the guest moves slots about. Otherwise a guest
     * could shake off its budget.
     */
    block->has_ram_slot |= is_ram_slot(finder, block, address);
    if (block->has_ram_slot && address < HIGH_MEMORY) {
        finder->low_end = MAX(finder->low_end, address + size);
    } else if (block->use == VHP_USE_BOOT_RAM) {
        finder->high_end = MAX(finder->high_end, address + size);
    }
}

bool vhp_is_guest_ram(const VhpRamFinder *finder, const VhpBlockFacts *block)
{
    if (finder->has_kvm) {
        return block->has_ram_slot;
    }
    if (block->use == VHP_USE_BOOT_RAM || block->use == VHP_USE_DIMM) {
        return true;
    }
    if (block->use == VHP_USE_DEVICE || is_devices_file(finder, block) ||
        (options_hold(finder) && !finder->declared.hotplug_size)) {
        return false;
    }
    if (block->use == VHP_USE_VIDEO) {
        return block->is_backend;
    }
    return block->is_backend || block->size >= MIN_DIMM_BYTES ||
           (!finder->has_boot_ram &&
            block->size == finder->largest_unknown_size);
}

bool vhp_ram_is_out_of_step(const VhpRamFinder *finder,
                            const VhpBlockFacts *block, uint64_t origin)
{
    uint64_t start = block->boot_offset, end = start + block->size;
    /* Boot RAM beyond this offset continues at 4 GiB. */
    uint64_t split = finder->declared.low_limit;

    if (block->use != VHP_USE_BOOT_RAM || !split || split > 2 * GIB) {
        split = end;
    }
    return (start < split && (origin - start) % VHP_FRAME_BYTES) ||
           (split < end && (origin - start + split) % VHP_FRAME_BYTES);
}
