/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Splits a mapping of the huge zero page. Linux counts that like any split, so
 * every engine on the host takes it for a sign of change, and scans.
 */
#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#define FRAME_BYTES (UINT64_C(2) << 20)

int main(void)
{
    char *room = mmap(NULL, 2 * FRAME_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *frame = room + -(uintptr_t)room % FRAME_BYTES;

    if (room == MAP_FAILED || madvise(frame, FRAME_BYTES, MADV_HUGEPAGE) ||
        madvise(frame, 1, MADV_POPULATE_READ) ||
        madvise(frame, 1, MADV_DONTNEED)) {
        err(EXIT_FAILURE, "cannot split a mapping");
    }
    return EXIT_SUCCESS;
}
