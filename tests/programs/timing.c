/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Prints the nanoseconds that the kernel takes for one of these:
 *
 *   timing fault MIB         a base page fault, on average over so much memory
 *   timing plain-fault MIB   the same, in memory that may become huge
 *   timing each-frame MIB    all faults of each 2 MiB of that, one a line
 *   timing collapse MIB      MADV_COLLAPSE of a full frame
 *   timing ioctl MILLIONS    the cheapest ioctl() that succeeds, and the bare
 * call
 *
 * "timing tsc MS" prints the TSC's frequency in MHz, as measured over that
 * time.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <x86intrin.h>

#include "clock.h"
#include "pagemap.h"

#define IOCTL_BURST 1000
#define CLOSE_NS 20000

static uint64_t fault(volatile uint8_t *area, uint64_t bytes)
{
    uint64_t start = now_ns();

    for (uint64_t at = 0; at < bytes; at += PAGE_BYTES) {
        area[at] = 1;
    }
    return (now_ns() - start) * PAGE_BYTES / bytes;
}

static void each_frame(volatile uint8_t *area, uint64_t bytes)
{
    for (uint64_t at = 0; at < bytes; at += FRAME_BYTES) {
        printf("%lu\n", fault(area + at, FRAME_BYTES) * FRAME_PAGES);
    }
}

static uint64_t collapse(uint8_t *area, uint64_t bytes)
{
    uint64_t start;

    fault(area, bytes);
    madvise(area, bytes, MADV_HUGEPAGE);
    start = now_ns();
    for (uint64_t at = 0; at < bytes; at += FRAME_BYTES) {
        if (madvise(area + at, FRAME_BYTES, MADV_COLLAPSE)) {
            err(1, "MADV_COLLAPSE");
        }
    }
    return (now_ns() - start) * FRAME_BYTES / bytes;
}

/*
 * A machine's speed drifts by more than a library adds. So short bursts take
 * turns with the bare system call, and the best of each counts.
 */
static void cheapest_ioctl(uint64_t count)
{
    uint64_t best[2] = { UINT64_MAX, UINT64_MAX };

    for (uint64_t turn = 0; turn < count / IOCTL_BURST; turn++) {
        uint64_t start = now_ns(), took;

        for (int i = 0; i < IOCTL_BURST; i++) {
            if (turn % 2) {
                syscall(SYS_ioctl, STDOUT_FILENO, FIONCLEX);
            } else {
                ioctl(STDOUT_FILENO, FIONCLEX);
            }
        }
        took = now_ns() - start;
        best[turn % 2] = took < best[turn % 2] ? took : best[turn % 2];
    }
    printf("%.2f %.2f\n", (double)best[0] / IOCTL_BURST,
           (double)best[1] / IOCTL_BURST);
}

/* Reads both clocks, until no preemption has come between them. */
static uint64_t read_tsc(uint64_t *ns)
{
    uint64_t ticks;

    do {
        *ns = now_ns();
        ticks = __rdtsc();
    } while (now_ns() - *ns > CLOSE_NS);
    return ticks;
}

static double tsc_mhz(uint64_t ms)
{
    uint64_t start_ns, end_ns, start = read_tsc(&start_ns), end;

    usleep(ms * 1000);
    end = read_tsc(&end_ns);
    return (double)(end - start) * 1000 / (double)(end_ns - start_ns);
}

int main(int argc, char **argv)
{
    uint64_t bytes = argc == 3 ? strtoull(argv[2], NULL, 10) << 20 : 0;

    if (bytes && !strcmp(argv[1], "fault")) {
        printf("%lu\n", fault(map_frames(bytes, MADV_NOHUGEPAGE), bytes));
    } else if (bytes && !strcmp(argv[1], "plain-fault")) {
        printf("%lu\n", fault(map_frames(bytes, MADV_NORMAL), bytes));
    } else if (bytes && !strcmp(argv[1], "each-frame")) {
        each_frame(map_frames(bytes, MADV_NORMAL), bytes);
    } else if (bytes && !strcmp(argv[1], "collapse")) {
        printf("%lu\n", collapse(map_frames(bytes, MADV_NOHUGEPAGE), bytes));
    } else if (bytes && !strcmp(argv[1], "ioctl")) {
        cheapest_ioctl(bytes);
    } else if (bytes && !strcmp(argv[1], "tsc")) {
        printf("%.0f\n", tsc_mhz(bytes >> 20));
    } else {
        errx(2, "usage: timing "
                "fault|plain-fault|each-frame|collapse|ioctl|tsc COUNT");
    }
    return 0;
}
