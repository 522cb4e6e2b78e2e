/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows QEMU's RAM blocks, its advice and its discards. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "carrier.h"
#include "engine/linux/backing-file.h"
#include "gate.h"
#include "interpose.h"
#include "lib/text.h"
#include "no-merge.h"
#include "thread.h"

static void end_discard(const void *host, size_t size)
{
    vhp_gate_lock();
    vhp_gate_end_discard(host, size);
    vhp_gate_unlock();
}

/*
 * Returns whether the range is in a block. If so, call end_discard()
 * afterwards.
 */
static bool begin_discard(const void *host, size_t size)
{
    bool in_block = vhp_ram_find(&vhp_gate_lock()->map, host, size);

    if (in_block) {
        vhp_gate_begin_discard(host, size);
    }
    vhp_gate_unlock();
    return in_block;
}

/*
 * QEMU reserves room for each block, and maps the block at its start. A file
 * that is not at a huge page boundary can have no huge page, so give it room
 * that is.
 */
static void *reserve_aligned(size_t size, int flags)
{
    uint8_t *room =
        VHP_NEXT(mmap64)(NULL, size + VHP_FRAME_BYTES, PROT_NONE, flags, -1, 0);
    size_t before = -(uintptr_t)room % VHP_FRAME_BYTES;

    if (room == MAP_FAILED) {
        return room;
    }
    if (before) {
        VHP_NEXT(munmap)(room, before);
    }
    VHP_NEXT(munmap)(room + before + size, VHP_FRAME_BYTES - before);
    return room + before;
}

static void note_mapping(VhpRamBlock block, int fd)
{
    VHP_KEEP_ERRNO();
    struct statfs system;
    struct stat file;
    bool fits;

    if (fd >= 0 && !fstat(fd, &file) && !fstatfs(fd, &system)) {
        /* Such as the registers of a PCI device that is passed through */
        if (!S_ISREG(file.st_mode)) {
            return;
        }
        block.device = file.st_dev;
        block.inode = file.st_ino;
        block.hugetlb = system.f_type == HUGETLBFS_MAGIC;
        block.facts.is_named_file = file.st_nlink && !block.hugetlb;
        block.obstacle = block.hugetlb ?
                             VHP_OBSTACLE_NONE :
                             vhp_file_obstacle(fd, block.shared, block.offset,
                                               VHP_FRAME_BYTES);
    }
    fits = vhp_ram_add_block(&vhp_gate_lock()->map, block);
    vhp_gate_unlock();
    if (!fits) {
        vhp_gate_stand_down("QEMU has over 1,024 blocks of memory");
    }
}

VHP_EXPORT void *mmap64(void *host, size_t size, int protection, int flags,
                        int fd, off64_t offset)
{
    bool in_block;
    void *result;

    if (!vhp_is_watched()) {
        return VHP_NEXT(mmap64)(host, size, protection, flags, fd, offset);
    }
    if (!host && protection == PROT_NONE && fd < 0 && size >= VHP_FRAME_BYTES &&
        size < VHP_MAX_SIZE_BYTES && size % getpagesize() == 0 &&
        (flags & ~MAP_NORESERVE) == (MAP_PRIVATE | MAP_ANONYMOUS)) {
        return reserve_aligned(size, flags);
    }
    /* After a memory error, QEMU maps a fresh page into a block. */
    in_block = flags & MAP_FIXED && begin_discard(host, size);
    result = VHP_NEXT(mmap64)(host, size, protection, flags, fd, offset);
    if (in_block) {
        end_discard(host, size);
    } else if (result != MAP_FAILED && flags & MAP_FIXED &&
               protection == (PROT_READ | PROT_WRITE)) {
        note_mapping((VhpRamBlock){ .host = result,
                                    .size = size,
                                    .shared = flags & MAP_SHARED,
                                    .offset = offset },
                     flags & MAP_ANONYMOUS ? -1 : fd);
    }
    return result;
}

/* Needs the lock. Call it before the range is unmapped or replaced. */
static void await_engine_in(VhpRamMap *map, const void *host, size_t size)
{
    const VhpRamBlock *block = vhp_ram_find(map, host, size);

    if (block && block->advised) {
        vhp_gate_await_engine();
    }
}

static void remove_blocks(VhpRamMap *map, const void *host, size_t size)
{
    VhpRamBlock *block;

    while ((block = vhp_ram_find(map, host, size))) {
        vhp_ram_remove_block(map, block);
        vhp_gate_note_change();
    }
}

VHP_EXPORT int munmap(void *host, size_t size)
{
    if (vhp_is_watched()) {
        VhpRamMap *map = &vhp_gate_lock()->map;

        await_engine_in(map, host, size);
        remove_blocks(map, host, size);
        vhp_gate_unlock();
    }
    return VHP_NEXT(munmap)(host, size);
}

static VhpRamBlock *block_at(VhpRamMap *map, void *host, size_t size)
{
    VhpRamBlock *block = vhp_ram_find(map, host, size);

    return block && block->host == host ? block : NULL;
}

/*
 * Our own QEMU moves a NUMA node so that its host and guest addresses agree. A
 * block that changes in any other way is no longer followed.
 */
static void note_move(VhpRamMap *map, void *host, size_t size, void *target,
                      size_t new_size)
{
    VhpRamBlock *block;

    remove_blocks(map, target, new_size);
    block = block_at(map, host, size);
    if (block && block->size == size && size == new_size) {
        vhp_ram_move_block(map, block, target);
        vhp_gate_note_change();
    } else {
        remove_blocks(map, host, size);
    }
}

VHP_EXPORT void *mremap(void *host, size_t size, size_t new_size, int flags,
                        ...)
{
    void *target, *result;
    va_list arguments;
    VhpRamMap *map;

    va_start(arguments, flags);
    target = flags & MREMAP_FIXED ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    if (!vhp_is_watched()) {
        return VHP_NEXT(mremap)(host, size, new_size, flags, target);
    }
    map = &vhp_gate_lock()->map;
    await_engine_in(map, host, size);
    result = VHP_NEXT(mremap)(host, size, new_size, flags, target);
    if (result != MAP_FAILED) {
        note_move(map, host, size, result, new_size);
    }
    vhp_gate_unlock();
    return result;
}

static bool is_forbidden(int advice)
{
    return advice == MADV_MERGEABLE && vhp_no_merge_is_on();
}

/* The engine must not be in the middle of other advice. */
static int advise_block(void *host, size_t size, int advice)
{
    VhpShared *shared = vhp_gate_lock();
    VhpRamBlock *block = block_at(&shared->map, host, size);
    bool is_ram = false, forbidden;
    int ret;

    if (block && block->advised) {
        vhp_gate_await_engine();
        block = block_at(&shared->map, host, size);
        shared->advice_replaced |=
            advice == MADV_HUGEPAGE || advice == MADV_NOHUGEPAGE;
    }
    forbidden = is_forbidden(advice);
    ret = forbidden ? 0 : VHP_NEXT(madvise)(host, size, advice);
    if (block) {
        vhp_ram_note_advice(&shared->map, block, advice);
        if (advice == MADV_MERGEABLE) {
            block->withheld = forbidden;
        }
        block->mergeable &= advice != MADV_MERGEABLE || !ret;
        is_ram = vhp_ram_is_guest_ram(&shared->map, block);
        vhp_gate_note_change();
    }
    vhp_gate_unlock();
    if (is_ram) {
        VHP_KEEP_ERRNO();

        vhp_carrier_start();
    }
    return ret;
}

VHP_EXPORT int madvise(void *host, size_t size, int advice)
{
    bool discards =
        advice == MADV_DONTNEED || advice == MADV_REMOVE || advice == MADV_FREE;
    bool in_block;
    int ret;

    if ((advice == MADV_HUGEPAGE || advice == MADV_NOHUGEPAGE ||
         advice == MADV_MERGEABLE || advice == MADV_UNMERGEABLE) &&
        vhp_is_watched()) {
        return advise_block(host, size, advice);
    }
    if (is_forbidden(advice)) {
        return 0;
    }
    in_block = discards && vhp_is_watched() && begin_discard(host, size);
    ret = VHP_NEXT(madvise)(host, size, advice);
    if (in_block) {
        end_discard(host, size);
    }
    return ret;
}

/* Where a part of a file is mapped as a block, or NULL */
static uint8_t *find_in_blocks(int fd, uint64_t offset, uint64_t size)
{
    VHP_KEEP_ERRNO();
    const VhpRamMap *map;
    uint8_t *host = NULL;
    struct stat file;

    if (fstat(fd, &file)) {
        return NULL;
    }
    map = &vhp_gate_lock()->map;
    for (const VhpRamBlock *block = map->blocks;
         block < map->blocks + map->nr_blocks; block++) {
        if (block->inode == file.st_ino && block->device == file.st_dev &&
            offset < block->offset + block->size &&
            block->offset < offset + size) {
            host = block->host +
                   (offset > block->offset ? offset - block->offset : 0);
        }
    }
    vhp_gate_unlock();
    return host;
}

VHP_EXPORT int fallocate64(int fd, int mode, off64_t offset, off64_t size)
{
    uint8_t *host = mode & FALLOC_FL_PUNCH_HOLE && vhp_is_watched() ?
                        find_in_blocks(fd, offset, size) :
                        NULL;
    bool in_block = host && begin_discard(host, size);
    int ret = VHP_NEXT(fallocate64)(fd, mode, offset, size);

    if (in_block) {
        end_discard(host, size);
    }
    return ret;
}

VHP_EXPORT int mlockall(int flags)
{
    int ret = VHP_NEXT(mlockall)(flags);

    if (!ret && vhp_is_watched()) {
        vhp_gate_lock()->locked = true;
        vhp_gate_note_change();
        vhp_gate_unlock();
    }
    return ret;
}
