/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ram-map.h"

#include <string.h>
#include <sys/mman.h>

#define MIB (UINT64_C(1) << 20)
/* No flash is as large. */
#define MIN_BACKEND_BYTES (16 * MIB)
/*
 * Below this, RAM has no wider hole than for the ISA bus. Devices lie above
 * RAM.
 */
#define HIGH_MEMORY (4096 * MIB)
#define MAX_LOW_HOLE (16 * MIB)
/* Every PC and Q35 puts this much RAM below its PCI hole, unless it is told
 * otherwise. */
#define MIN_LOW_MEMORY (2048 * MIB)

static bool overlaps(const VhpRamBlock *block, const void *host, size_t size)
{
    return (uintptr_t)host < (uintptr_t)block->host + block->size &&
           (uintptr_t)block->host < (uintptr_t)host + size;
}

/* The same as vhp_ram_find(), by index; or nr_blocks */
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

/* Some backends never become blocks, such as a read-only file. */
static bool is_named_as_device_memory(VhpRamMap *map, const VhpRamBlock *block)
{
    const GArray *named = map->named_backends;

    for (size_t i = map->nr_named_seen; named && i < named->len; i++) {
        const VhpQemuBackend *backend =
            &g_array_index(named, VhpQemuBackend, i);

        if (backend->size == block->size &&
            (block->inode || !backend->is_file)) {
            map->nr_named_seen = i + 1;
            return !backend->is_ram;
        }
    }
    return false;
}

void vhp_ram_note_advice(VhpRamMap *map, VhpRamBlock *block, int advice)
{
    if (advice == MADV_MERGEABLE || advice == MADV_UNMERGEABLE) {
        block->mergeable = advice == MADV_MERGEABLE;
        /*
         * Only a backend has a merge property, which is applied to the finished
         * block.
         */
        block->is_backend |= block->advised && !block->is_device_memory;
        return;
    }
    block->no_thp = advice == MADV_NOHUGEPAGE;
    if (block->advised || block->no_thp) {
        return;
    }
    block->advised = true;
    block->is_device_memory = is_named_as_device_memory(map, block);
    if (!block->is_device_memory) {
        /*
         * Backends are made before the board's firmware, and devices after it.
         */
        block->is_backend =
            !map->has_firmware && block->size >= MIN_BACKEND_BYTES;
        map->has_firmware |= block->size < MIN_BACKEND_BYTES;
    }
}

/* Call it for the slots in order. *@low_end starts at zero. */
static bool holds_ram(const VhpSlot *slot, uint64_t *low_end)
{
    if (slot->address >= HIGH_MEMORY) {
        return !slot->read_only;
    }
    if (slot->address > *low_end + MAX_LOW_HOLE) {
        return false;
    }
    *low_end = slot->address + slot->size;
    return !slot->read_only;
}

static void find_ram_in_slots(VhpRamMap *map)
{
    uint64_t low_end = 0;

    for (const VhpSlot *slot = map->slots; slot < map->slots + map->nr_slots;
         slot++) {
        VhpRamBlock *block = vhp_ram_find(map, slot->host, slot->size);

        /* Whatever the command line seemed to say, that is RAM. */
        block->is_device_memory &= slot->address != 0;
        if (block->is_device_memory || !holds_ram(slot, &low_end)) {
            continue;
        }
        /*
         * A DIMM with merge=off shows only here. Video memory logs its changes.
         */
        block->is_backend |= slot->address >= HIGH_MEMORY &&
                             !slot->dirty_logging &&
                             block->size >= MIN_BACKEND_BYTES;
        /* So does main memory with merge=off, after a small backend. */
        block->is_backend |= !slot->address;
        block->had_slot |= block->is_backend;
    }
}

bool vhp_ram_set_slot(VhpRamMap *map, VhpSlot slot)
{
    const VhpRamBlock *block = vhp_ram_find(map, slot.host, slot.size);
    size_t at = 0;

    map->has_kvm = true;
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
    find_ram_in_slots(map);
    return true;
}

/*
 * It stays so while the guest moves its slots about, or it could shake off a
 * budget.
 */
static bool is_guest_ram(const VhpRamMap *map, const VhpRamBlock *block)
{
    return map->has_kvm ? block->had_slot : block->is_backend;
}

bool vhp_ram_knows_addresses(const VhpRamMap *map)
{
    size_t backends = 0, size = 0;

    if (map->has_kvm) {
        return true;
    }
    for (const VhpRamBlock *block = map->blocks;
         block < map->blocks + map->nr_blocks; block++) {
        backends += block->is_backend;
        size += block->is_backend ? block->size : 0;
    }
    return backends == 1 && size <= MIN_LOW_MEMORY;
}

static bool is_in_guest_ram(const VhpRamMap *map, const VhpSlot *slot)
{
    return is_guest_ram(map,
                        &map->blocks[index_of(map, slot->host, slot->size)]);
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
    to->has_kvm = from->has_kvm;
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
                               mergeable,
                               block->obstacle };

        if (!is_guest_ram(map, block)) {
            continue;
        }
        vhp_layout_add_backend(layout, &backend);
        if (!map->has_kvm) {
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
