/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * sharer anon|sysv|memfd|PATH MIB: fills shared memory of that kind, without
 * any advice, and has two children check it all the time. It prints the address
 * and the children's PIDs, and later a line for each wrong page.
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <unistd.h>

#include "pagemap.h"

#define PAGE_WORDS (PAGE_BYTES / sizeof(uint64_t))
#define PAUSE_US 200000

static void *map_shared(const char *kind, size_t bytes)
{
    const int prot = PROT_READ | PROT_WRITE;
    int file;

    if (!strcmp(kind, "anon")) {
        return mmap(NULL, bytes, prot, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    }
    if (!strcmp(kind, "sysv")) {
        return shmat(shmget(IPC_PRIVATE, bytes, 0600), NULL, 0);
    }
    file = strcmp(kind, "memfd") ? open(kind, O_RDWR | O_CREAT, 0600) :
                                   memfd_create("sharer", 0);
    if (ftruncate(file, (off_t)bytes)) {
        return MAP_FAILED;
    }
    return mmap(NULL, bytes, prot, MAP_SHARED, file, 0);
}

static pid_t start_checker(const volatile uint64_t *words, size_t pages)
{
    pid_t child = fork();

    if (child) {
        return child;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;; usleep(PAUSE_US)) {
        for (size_t page = 0; page < pages; page++) {
            if (words[page * PAGE_WORDS] != page + 1) {
                dprintf(STDOUT_FILENO, "wrong page %zu\n", page);
            }
        }
    }
}

int main(int argc, char **argv)
{
    size_t bytes = argc == 3 ? strtoull(argv[2], NULL, 10) << 20 : 0;
    size_t pages = bytes / PAGE_BYTES;
    uint64_t *words = bytes ? map_shared(argv[1], bytes) : MAP_FAILED;
    pid_t first, second;

    if (words == MAP_FAILED) {
        err(1, "cannot map shared memory");
    }
    for (size_t page = 0; page < pages; page++) {
        words[page * PAGE_WORDS] = page + 1;
    }
    first = start_checker(words, pages);
    second = start_checker(words, pages);
    dprintf(STDOUT_FILENO, "%lu %d %d\n", (uintptr_t)words, first, second);
    pause();
    return 0;
}
