/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/pages.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* The build host's headers may be older than the kernel that we run on. */
#ifndef MADV_COLD
#define MADV_COLD 20
#define MADV_PAGEOUT 21
#endif
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

size_t vhp_page_size(void)
{
    return getauxval(AT_PAGESZ);
}

static int try_madvise(void *start, size_t size, int advice)
{
    return madvise(start, size, advice) ? -errno : 0;
}

int vhp_pages_advise(uint8_t *start, size_t size, VhpAdvice advice)
{
    static const int flags[] = {
        [VHP_ADVICE_ALLOW_THP] = MADV_HUGEPAGE,
        [VHP_ADVICE_BLOCK_THP] = MADV_NOHUGEPAGE,
        [VHP_ADVICE_MERGEABLE] = MADV_MERGEABLE,
        [VHP_ADVICE_UNMERGEABLE] = MADV_UNMERGEABLE,
    };

    return try_madvise(start, size, flags[advice]);
}

int vhp_pages_populate(uint8_t *start, size_t size, bool writable)
{
    return try_madvise(start, size,
                       writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

unsigned vhp_pages_count_resident(uint8_t *start, size_t size)
{
    size_t pages = size / vhp_page_size();
    unsigned char states[VHP_MAX_FRAME_PAGES];
    unsigned resident = 0;

    if (mincore(start, size, states)) {
        return 0;
    }
    for (size_t i = 0; i < pages; i++) {
        resident += states[i] & 1;
    }
    return resident;
}

void vhp_pages_swap_in(uint8_t *start, size_t size, bool shared)
{
    /* This starts all the reads at once. */
    madvise(start, size, MADV_WILLNEED);
    /* Reading a hole costs nothing in private memory, but a page in shared. */
    if (!shared) {
        vhp_pages_populate(start, size, false);
    }
}

void vhp_pages_page_out(uint8_t *start, size_t size)
{
    madvise(start, size, MADV_PAGEOUT);
}

/* Linux 6.12 wants one writable page in each, and an unmerge leaves none. */
static bool make_pages_writable(uint8_t *start, size_t frame_size, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (vhp_pages_populate(start + i * frame_size, 1, true)) {
            return false;
        }
    }
    return true;
}

int vhp_pages_collapse(uint8_t *start, size_t frame_size, size_t count,
                       bool thp_blocked)
{
    size_t size = count * frame_size;
    /* MADV_NOHUGEPAGE forbids a collapse too, so lift it for these frames. */
    int ret = thp_blocked ? try_madvise(start, size, MADV_HUGEPAGE) : 0;

    if (ret) {
        return ret;
    }
    ret = try_madvise(start, size, MADV_COLLAPSE);
    if (ret == -EINVAL && make_pages_writable(start, frame_size, count)) {
        ret = try_madvise(start, size, MADV_COLLAPSE);
    }
    if (thp_blocked) {
        madvise(start, size, MADV_NOHUGEPAGE);
    }
    return ret;
}

void vhp_pages_split(uint8_t *start)
{
    /* To age a part of a huge page, the kernel has to split it. */
    madvise(start, vhp_page_size(), MADV_COLD);
}

uint8_t *vhp_pages_map_frame(size_t frame_size)
{
    /* Map it inaccessible first, or mlockall() would populate all of it. */
    uint8_t *room = mmap(NULL, 2 * frame_size, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t before = -(uintptr_t)room % frame_size;
    uint8_t *frame;

    if (room == MAP_FAILED) {
        return NULL;
    }
    frame = room + before;
    if (before) {
        munmap(room, before);
    }
    munmap(frame + frame_size, frame_size - before);
    if (mprotect(frame, frame_size, PROT_READ | PROT_WRITE)) {
        munmap(frame, frame_size);
        return NULL;
    }
    return frame;
}

void vhp_pages_unmap_frame(void *frame, size_t frame_size)
{
    if (frame) {
        munmap(frame, frame_size);
    }
}
