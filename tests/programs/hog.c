/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * hog CPU: spins there as a real-time task, with a new page in that CPU's LRU
 * batch. Whoever drains those batches must then wait for the CPU. It prints a
 * line once that is so. Run it only in a VM.
 */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "pagemap.h"

int main(int argc, char **argv)
{
    char *page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct sched_param priority = { .sched_priority = 1 };
    cpu_set_t cpus;

    if (argc != 2) {
        errx(2, "usage: hog CPU");
    }
    CPU_ZERO(&cpus);
    CPU_SET(strtoul(argv[1], NULL, 10), &cpus);
    /* The advice empties the batch, so that the next pages cannot fill it. */
    if (page == MAP_FAILED || sched_setaffinity(0, sizeof(cpus), &cpus) ||
        sched_setscheduler(0, SCHED_FIFO, &priority) ||
        madvise(page, PAGE_BYTES, MADV_COLD)) {
        err(1, "cannot take the CPU");
    }
    *(volatile char *)page = 1;
    puts("spinning");
    fflush(stdout);
    for (;;) {
    }
}
