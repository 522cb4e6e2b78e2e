/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * picker read|map FILE N: uses one page in N of a file without end, through
 * read(2) or through a shared mapping. It exits if a page ever changes.
 */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pagemap.h"

#define PAUSE_US 100000

static uint64_t word_at(int file, const uint8_t *map, off_t at)
{
    uint64_t word;

    if (map) {
        return *(const volatile uint64_t *)(map + at);
    }
    if (pread(file, &word, sizeof(word), at) != sizeof(word)) {
        err(1, "pread");
    }
    return word;
}

static uint64_t sum_up(int file, const uint8_t *map, off_t size, off_t stride)
{
    uint64_t sum = 0;

    for (off_t at = 0; at < size; at += stride) {
        sum = sum * 31 + word_at(file, map, at);
    }
    return sum;
}

int main(int argc, char **argv)
{
    int file = argc == 4 ? open(argv[2], O_RDONLY) : -1;
    off_t size = lseek(file, 0, SEEK_END), stride;
    uint8_t *map = NULL;
    uint64_t first;

    if (file < 0) {
        err(2, "usage: picker read|map FILE N");
    }
    stride = (off_t)(strtoul(argv[3], NULL, 10) * PAGE_BYTES);
    if (!strcmp(argv[1], "map")) {
        map = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    }
    if (map == MAP_FAILED) {
        err(1, "mmap");
    }
    first = sum_up(file, map, size, stride);
    while (sum_up(file, map, size, stride) == first) {
        usleep(PAUSE_US);
    }
    errx(1, "%s has changed", argv[2]);
}
