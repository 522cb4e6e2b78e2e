/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ram-map.h"

#include <string.h>
#include <sys/mman.h>

#define MIB (UINT64_C(1) << 20)
/*
 * Every PC and Q35 puts this much RAM below its PCI hole, unless it is told
 * otherwise.
 */
#define MIN_LOW_MEMORY (2048 * MIB)

static bool overlaps(const VhpRamBlock *block, const void *host, size_t size)
{
    return (uintptr_t)host < (uintptr_t)block->host + block->size &&
           (uintptr_t)block->host < (uintptr_t)host + size;
}

/* Returns the index of vhp_ram_find()'s block, or nr_blocks. */
static size_t index_of(const VhpRamMap *map, const void *host, size_t size)
{
    size_t i = 0;

    while (i < map->nr_blocks && !overlaps(&map->blocks[i], host, size)) {
        i++;
    }
    return i;
}

VhpRamBlock *vhp_ram_find(VhpRamMap *map, const void *host, size_t size)
{
    size_t i = index_of(map, host, size);

    return i < map->nr_blocks ? &map->blocks[i] : NULL;
}

bool vhp_ram_add_block(VhpRamMap *map, VhpRamBlock block)
{
    if (map->nr_blocks == VHP_MAX_RAM_BLOCKS) {
        return false;
    }
    block.serial = ++map->last_serial;
    block.facts.size = block.size;
    block.facts.is_file = block.inode;
    map->blocks[map->nr_blocks++] = block;
    return true;
}

static void remove_slot(VhpRamMap *map, size_t index)
{
    map->nr_slots--;
    memmove(&map->slots[index], &map->slots[index + 1],
            (map->nr_slots - index) * sizeof(*map->slots));
}

void vhp_ram_remove_block(VhpRamMap *map, VhpRamBlock *block)
{
    for (size_t i = map->nr_slots; i--;) {
        if (overlaps(block, map->slots[i].host, map->slots[i].size)) {
            remove_slot(map, i);
        }
    }
    map->nr_blocks--;
    memmove(block, block + 1,
            (&map->blocks[map->nr_blocks] - block) * sizeof(*block));
}

void vhp_ram_move_block(VhpRamMap *map, VhpRamBlock *block, uint8_t *host)
{
    block->host = host;
    block->serial = ++map->last_serial;
}

void vhp_ram_note_advice(VhpRamMap *map, VhpRamBlock *block, int advice)
{
    if (advice == MADV_MERGEABLE || advice == MADV_UNMERGEABLE) {
        block->mergeable = advice == MADV_MERGEABLE;
        /*
         * Only a backend has a merge property, which is applied to the finished
         * block.
         */
        block->facts.is_backend |= block->advised;
        return;
    }
    block->no_thp = advice == MADV_NOHUGEPAGE;
    if (!block->advised && !block->no_thp) {
        block->advised = true;
        vhp_ram_finder_add_block(&map->finder, &block->facts);
    }
}

bool vhp_ram_set_slot(VhpRamMap *map, VhpSlot slot)
{
    VhpRamBlock *block = vhp_ram_find(map, slot.host, slot.size);
    size_t at = 0;

    for (size_t i = map->nr_slots; i--;) {
        if (map->slots[i].id == slot.id) {
            remove_slot(map, i);
        }
    }
    if (!slot.size || !block || slot.host < block->host ||
        slot.host + slot.size > block->host + block->size) {
        return true;
    }
    if (map->nr_slots == VHP_MAX_SLOTS) {
        return false;
    }
    while (at < map->nr_slots && map->slots[at].address < slot.address) {
        at++;
    }
    memmove(&map->slots[at + 1], &map->slots[at],
            (map->nr_slots++ - at) * sizeof(slot));
    map->slots[at] = slot;
    if (!slot.read_only) {
        vhp_ram_finder_add_slot(&map->finder, &block->facts, slot.address,
                                slot.size);
    }
    return true;
}

bool vhp_ram_is_guest_ram(const VhpRamMap *map, const VhpRamBlock *block)
{
    return block->advised && vhp_is_guest_ram(&map->finder, &block->facts);
}

bool vhp_ram_knows_addresses(const VhpRamMap *map)
{
    size_t backends = 0, size = 0;

    if (map->finder.has_kvm) {
        return true;
    }
    for (const VhpRamBlock *block = map->blocks;
         block < map->blocks + map->nr_blocks; block++) {
        if (vhp_ram_is_guest_ram(map, block)) {
            backends++;
            size += block->size;
        }
    }
    return backends == 1 && size <= MIN_LOW_MEMORY;
}

static bool is_in_guest_ram(const VhpRamMap *map, const VhpSlot *slot)
{
    return vhp_ram_is_guest_ram(
        map, &map->blocks[index_of(map, slot->host, slot->size)]);
}

bool vhp_ram_is_logged(const VhpRamMap *map)
{
    for (const VhpSlot *slot = map->slots; slot < map->slots + map->nr_slots;
         slot++) {
        if (slot->dirty_logging && is_in_guest_ram(map, slot)) {
            return true;
        }
    }
    return false;
}

bool vhp_ram_is_incoming(const VhpRamMap *map)
{
    for (const VhpRamBlock *block = map->blocks;
         block < map->blocks + map->nr_blocks; block++) {
        if (block->advised && (block->no_thp || block->userfault)) {
            return true;
        }
    }
    return false;
}

void vhp_ram_copy(VhpRamMap *to, const VhpRamMap *from)
{
    memcpy(to->blocks, from->blocks, from->nr_blocks * sizeof(*from->blocks));
    memcpy(to->slots, from->slots, from->nr_slots * sizeof(*from->slots));
    to->nr_blocks = from->nr_blocks;
    to->nr_slots = from->nr_slots;
    to->last_serial = from->last_serial;
    to->finder = from->finder;
}

VhpLayout *vhp_ram_layout(const VhpRamMap *map, unsigned frame_shift)
{
    VhpLayout *layout = vhp_layout_new(frame_shift, NULL);
    uint64_t frame_size = UINT64_C(1) << frame_shift, next = 0;

    for (const VhpRamBlock *block = map->blocks;
         block < map->blocks + map->nr_blocks; block++) {
        bool mergeable = block->mergeable && !block->shared && !block->hugetlb;
        VhpBackend backend = { GSIZE_TO_POINTER(block->serial),
                               block->host,
                               block->size,
                               block->hugetlb,
                               block->shared,
                               mergeable,
                               mergeable && !block->withheld,
                               block->obstacle };

        if (!vhp_ram_is_guest_ram(map, block)) {
            continue;
        }
        vhp_layout_add_backend(layout, &backend);
        if (!map->finder.has_kvm) {
            /*
             * A QEMU that has moved a block off a frame has done so to match.
             */
            next += ((uintptr_t)block->host - next) % frame_size;
            vhp_layout_add_range(layout, next, block->size, block->host);
            next += block->size + -block->size % frame_size;
        }
    }
    for (const VhpSlot *slot = map->slots; slot < map->slots + map->nr_slots;
         slot++) {
        if (is_in_guest_ram(map, slot)) {
            vhp_layout_add_range(layout, slot->address, slot->size, slot->host);
        }
    }
    return layout;
}
