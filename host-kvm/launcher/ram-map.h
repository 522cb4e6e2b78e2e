/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What QEMU's system calls have shown of its memory, and which of that is guest
 * RAM. It allocates nothing, but for a layout: a malloc() may be the caller.
 */
#ifndef VHP_RAM_MAP_H
#define VHP_RAM_MAP_H

#include <sys/types.h>

#include "engine/layout.h"
#include "lib/guest-ram.h"

#define VHP_MAX_RAM_BLOCKS 1024
#define VHP_MAX_SLOTS 2048

/* A mapping as QEMU makes one for RAM, video memory or a ROM */
typedef struct VhpRamBlock {
    uint8_t *host;
    size_t size;
    bool shared;
    bool hugetlb;
    /* Its file, unless the inode is zero */
    dev_t device;
    ino_t inode;
    uint64_t offset;
    VhpObstacle obstacle;

    uint64_t serial; /* unlike any other block's */
    bool advised; /* QEMU has asked for huge pages, as for each of its blocks */
    bool mergeable; /* as QEMU has asked */
    bool withheld; /* though we did not pass that on */
    VhpBlockFacts facts;
    /* For postcopy, or a background snapshot */
    bool no_thp;
    bool userfault;
} VhpRamBlock;

/* One of KVM's memory slots that lies in a block */
typedef struct VhpSlot {
    uint32_t id;
    uint64_t address;
    uint64_t size; /* zero deletes it */
    uint8_t *host;
    bool read_only;
    bool dirty_logging;
} VhpSlot;

/* Set the finder, and start the rest zeroed. */
typedef struct VhpRamMap {
    VhpRamBlock blocks[VHP_MAX_RAM_BLOCKS];
    size_t nr_blocks;
    VhpSlot slots[VHP_MAX_SLOTS]; /* ascending */
    size_t nr_slots;
    uint64_t last_serial;
    VhpRamFinder finder;
} VhpRamMap;

/* The first block that overlaps the range, or NULL */
VhpRamBlock *vhp_ram_find(VhpRamMap *map, const void *host, size_t size);

/* These two return false if there are too many. */
bool vhp_ram_add_block(VhpRamMap *map, VhpRamBlock block);
bool vhp_ram_set_slot(VhpRamMap *map, VhpSlot slot);

void vhp_ram_remove_block(VhpRamMap *map, VhpRamBlock *block);

/* Takes note of QEMU's mremap(). To the engine, it is a new block. */
void vhp_ram_move_block(VhpRamMap *map, VhpRamBlock *block, uint8_t *host);

/* Takes note of QEMU's madvise() on a whole block. */
void vhp_ram_note_advice(VhpRamMap *map, VhpRamBlock *block, int advice);

bool vhp_ram_is_guest_ram(const VhpRamMap *map, const VhpRamBlock *block);

/* Without KVM's slots, only a small VM with one backend leaves no doubt. */
bool vhp_ram_knows_addresses(const VhpRamMap *map);

bool vhp_ram_is_logged(const VhpRamMap *map);
bool vhp_ram_is_incoming(const VhpRamMap *map);

/* Copies only what is in use. */
void vhp_ram_copy(VhpRamMap *to, const VhpRamMap *from);

/*
 * Without KVM the guest's addresses are unknown, and its blocks follow each
 * other.
 */
VhpLayout *vhp_ram_layout(const VhpRamMap *map, unsigned frame_shift);

#endif
