/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Says in which frames of the guest some memory lies, as FRAME:PAGES words.
 *
 *   locate file PATH [OFFSET BYTES]   the pages that are in the page cache.
 *                                     It has to touch them, which is a use
 *   locate process PID START BYTES    the pages that the process has mapped
 *
 * With one_in=N in the environment, it counts only one page in N. With
 * marked=WORD, it reads the pages, and counts only those that hold that word.
 */
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "pagemap.h"

#define MAX_FRAMES 65536

static unsigned pages_in[MAX_FRAMES];
static uint64_t stride = PAGE_BYTES;
static const char *mark;

static bool is_marked(const void *page)
{
    return !mark || memmem(page, PAGE_BYTES, mark, strlen(mark));
}

static void count(uint64_t pfn)
{
    if (pfn / FRAME_PAGES >= MAX_FRAMES) {
        errx(1, "the guest is too large");
    }
    pages_in[pfn / FRAME_PAGES] += pfn != 0;
}

static void locate_in_process(const char *pid, uint64_t start, uint64_t bytes)
{
    int pagemap = pagemap_open(pid);

    for (uint64_t at = 0; at < bytes; at += stride) {
        uint64_t pfn = pagemap_pfn(pagemap, start + at);
        char page[PAGE_BYTES];
        struct iovec local = { page, PAGE_BYTES };
        struct iovec remote = { (void *)(uintptr_t)(start + at), PAGE_BYTES };

        if (pfn && mark &&
            process_vm_readv((pid_t)strtol(pid, NULL, 10), &local, 1, &remote,
                             1, 0) < 0) {
            err(1, "process %s", pid);
        }
        count(pfn && is_marked(page) ? pfn : 0);
    }
}

/* With @bytes zero, all of the file */
static void locate_in_file(const char *path, uint64_t offset, uint64_t bytes)
{
    int file = open(path, O_RDONLY), pagemap = pagemap_open("self");
    unsigned char *resident;
    uint8_t *start;

    /* khugepaged may collapse a file that is mapped, and so move it. */
    if (prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)) {
        err(1, "PR_SET_THP_DISABLE");
    }
    bytes = bytes ?: (uint64_t)lseek(file, 0, SEEK_END);
    start = mmap(NULL, bytes, PROT_READ, MAP_SHARED, file, (off_t)offset);
    if (start == MAP_FAILED) {
        err(1, "%s", path);
    }
    resident = malloc(bytes / PAGE_BYTES + 1);
    if (!resident || madvise(start, bytes, MADV_RANDOM) ||
        mincore(start, bytes, resident)) {
        err(1, "%s", path);
    }
    for (uint64_t at = 0; at < bytes; at += stride) {
        if (resident[at / PAGE_BYTES] & 1 && is_marked(start + at)) {
            (void)*(volatile uint8_t *)(start + at);
            count(pagemap_pfn(pagemap, (uintptr_t)start + at));
        }
    }
    free(resident);
}

int main(int argc, char **argv)
{
    uint64_t from = argc == 5 ? strtoull(argv[3], NULL, 0) : 0;
    uint64_t bytes = argc == 5 ? strtoull(argv[4], NULL, 0) : 0;

    mark = getenv("marked");
    stride *= strtoull(getenv("one_in") ?: "1", NULL, 10);
    if ((argc == 3 || argc == 5) && !strcmp(argv[1], "file")) {
        locate_in_file(argv[2], from, bytes);
    } else if (argc == 5 && !strcmp(argv[1], "process")) {
        locate_in_process(argv[2], from, bytes);
    } else {
        errx(
            2,
            "usage: locate file PATH [OFFSET BYTES] | process PID START BYTES");
    }
    for (unsigned frame = 0; frame < MAX_FRAMES; frame++) {
        if (pages_in[frame]) {
            printf("%u:%u ", frame, pages_in[frame]);
        }
    }
    putchar('\n');
    return 0;
}
