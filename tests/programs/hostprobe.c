/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Looks at, and disturbs, the host's side of a VM's memory.
 *
 *   hostprobe map PID ADDRESS FRAMES   prints H or . for each frame
 *   hostprobe huge PID ADDRESS...      the same, for these frames
 *   hostprobe split PID ADDRESS...     splits huge pages (needs root)
 *   hostprobe collapse PID ADDRESS...  makes them again, one call for each
 *   hostprobe page-out PID ADDRESS...  swaps out the start of each frame
 *   hostprobe merged PID ADDRESS...    counts KSM's pages in these frames
 *   hostprobe resident PID ADDRESS...  counts present pages in these frames
 *   hostprobe without-thp COMMAND...   runs it with the process's switch off
 *   hostprobe with-ksm COMMAND...      runs it as systemd's MemoryKSM=yes does
 *   hostprobe collapse-job SECONDS     collapses every large mapping of every
 *                                      process, so often. Run it only in a VM.
 *   hostprobe write-job SECONDS FILE TEXT  writes to the file, so often. Run
 *                                      it only in a VM.
 *   hostprobe fragment                 pins a page in every free 2 MiB, then
 *                                      waits. Run it only in a VM.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <unistd.h>

#include "pagemap.h"

#define SET_MEMORY_MERGE 67
#define PRESENT (1ULL << 63)
#define EXCLUSIVE (1ULL << 56)
#define PFN_MASK ((1ULL << 55) - 1)
#define PIPE_PAGES 4096
/* A collapse says EAGAIN while anything else holds one of the pages. */
#define BUSY_TRIES 100
/* The kernel skips compaction up to 64 times after it has failed. */
#define MAX_MISSES 80
/* Leaves out threads' stacks, which a collapse would only bloat */
#define LARGE_MAPPING (16UL << 20)

static uint64_t number(const char *text)
{
    return strtoull(text, NULL, 0);
}

static void map(const char *pid, uintptr_t address, uint64_t frames)
{
    int pagemap = pagemap_open(pid);

    for (uint64_t i = 0; i < frames; i++) {
        putchar(pagemap_is_huge(pagemap, address + i * FRAME_BYTES) ? 'H' :
                                                                      '.');
    }
    putchar('\n');
}

static void map_each(const char *pid, char **addresses)
{
    int pagemap = pagemap_open(pid);

    for (; *addresses; addresses++) {
        putchar(pagemap_is_huge(pagemap, number(*addresses)) ? 'H' : '.');
    }
    putchar('\n');
}

static void advise(const char *pid, char **addresses, size_t length, int advice)
{
    int process = syscall(SYS_pidfd_open, (pid_t)number(pid), 0);

    for (; *addresses; addresses++) {
        struct iovec range = { (void *)number(*addresses), length };
        int tries = BUSY_TRIES;

        while (syscall(SYS_process_madvise, process, &range, 1, advice, 0) <
               0) {
            if (errno != EAGAIN || !--tries) {
                err(1, "process_madvise");
            }
            usleep(1000);
        }
    }
}

/* Only root is told, and others get 0. */
static uint64_t zero_page_pfn(void)
{
    volatile char *page =
        mmap(NULL, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t entry;

    if (page == MAP_FAILED || *page ||
        pread(pagemap_open("self"), &entry, sizeof(entry),
              (uintptr_t)page / PAGE_BYTES * sizeof(entry)) != sizeof(entry)) {
        err(1, "finding the zero page");
    }
    return entry & PFN_MASK;
}

static bool is_present(uint64_t entry)
{
    return entry & PRESENT;
}

/* The zero page, which a split may map, is shared but is not KSM's work. */
static bool is_merged(uint64_t entry)
{
    static uint64_t zero_pfn;

    zero_pfn = zero_pfn ?: zero_page_pfn();
    if (!zero_pfn) {
        errx(1, "only root can tell merged pages from the zero page");
    }
    return is_present(entry) && !(entry & EXCLUSIVE) &&
           (entry & PFN_MASK) != zero_pfn;
}

static void count_pages(const char *pid, char **addresses,
                        bool (*counts)(uint64_t entry))
{
    int pagemap = pagemap_open(pid);
    uint64_t count = 0, entries[FRAME_PAGES];

    for (; *addresses; addresses++) {
        off_t at = number(*addresses) / PAGE_BYTES * sizeof(*entries);

        if (pread(pagemap, entries, sizeof(entries), at) != sizeof(entries)) {
            err(1, "reading pagemap");
        }
        for (size_t i = 0; i < FRAME_PAGES; i++) {
            count += counts(entries[i]);
        }
    }
    printf("%lu\n", count);
}

/* One call for each frame, since a call ends at its first failure */
static void collapse_mapping(int process, uintptr_t start, uintptr_t end)
{
    for (start += -start % FRAME_BYTES; start + FRAME_BYTES <= end;
         start += FRAME_BYTES) {
        struct iovec range = { (void *)start, FRAME_BYTES };

        syscall(SYS_process_madvise, process, &range, 1, MADV_COLLAPSE, 0);
    }
}

static void collapse_process(const char *maps_path)
{
    pid_t pid = (pid_t)number(maps_path + strlen("/proc/"));
    int process = syscall(SYS_pidfd_open, pid, 0);
    FILE *maps = fopen(maps_path, "r");
    char line[512];

    while (maps && fgets(line, sizeof(line), maps)) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(rest + 1, &rest, 16);

        if (!strncmp(rest, " rw", 3) && end - start >= LARGE_MAPPING) {
            collapse_mapping(process, start, end);
        }
    }
    if (maps) {
        fclose(maps);
    }
    close(process);
}

static void collapse_job(unsigned seconds)
{
    prctl(PR_SET_NAME, "collapse-job", 0, 0, 0);
    for (glob_t found; !glob("/proc/[0-9]*/maps", 0, NULL, &found);) {
        for (size_t i = 0; i < found.gl_pathc; i++) {
            collapse_process(found.gl_pathv[i]);
        }
        globfree(&found);
        sleep(seconds);
    }
}

static void write_job(unsigned seconds, const char *path, const char *text)
{
    int file = open(path, O_WRONLY);

    prctl(PR_SET_NAME, "write-job", 0, 0, 0);
    /* memory.reclaim says EAGAIN if it has reclaimed less than was asked. */
    while (pwrite(file, text, strlen(text), 0) >= 0 || errno == EAGAIN) {
        sleep(seconds);
    }
    err(1, "%s", path);
}

/* A page in a pipe has a reference that migration cannot get rid of. */
static void pin(uint8_t *page)
{
    static int ends[2], room;
    struct iovec iov = { page, PAGE_BYTES };

    if (!room) {
        if (pipe(ends) ||
            fcntl(ends[1], F_SETPIPE_SZ, PIPE_PAGES * PAGE_BYTES) < 0) {
            err(1, "pipe");
        }
        room = PIPE_PAGES;
    }
    if (vmsplice(ends[1], &iov, 1, 0) < 0) {
        err(1, "vmsplice");
    }
    room--;
}

/* Goes on until not even compaction makes a huge page. */
static void fragment(void)
{
    int pagemap = pagemap_open("self");
    uint64_t bytes, pinned = 0, misses = 0;
    struct sysinfo info;
    uint8_t *area;

    sysinfo(&info);
    bytes = 2 * info.totalram * info.mem_unit / FRAME_BYTES * FRAME_BYTES;
    area = map_frames(bytes, MADV_HUGEPAGE);
    for (uint64_t at = 0; at < bytes && misses < MAX_MISSES;
         at += FRAME_BYTES) {
        uint8_t *frame = area + at;

        frame[0] = 1;
        if (pagemap_is_huge(pagemap, (uintptr_t)frame)) {
            madvise(frame, PAGE_BYTES, MADV_COLD);
            pin(frame);
            pinned++;
            misses = 0;
        } else {
            misses++;
        }
        madvise(frame, FRAME_BYTES, MADV_DONTNEED);
    }
    munmap(area, bytes);
    printf("pinned %lu\n", pinned);
    fflush(stdout);
    pause();
}

int main(int argc, char **argv)
{
    if (argc == 5 && !strcmp(argv[1], "map")) {
        map(argv[2], number(argv[3]), number(argv[4]));
    } else if (argc >= 3 && !strcmp(argv[1], "huge")) {
        map_each(argv[2], argv + 3);
    } else if (argc >= 3 && !strcmp(argv[1], "split")) {
        advise(argv[2], argv + 3, PAGE_BYTES, MADV_COLD);
    } else if (argc >= 3 && !strcmp(argv[1], "collapse")) {
        advise(argv[2], argv + 3, FRAME_BYTES, MADV_COLLAPSE);
    } else if (argc >= 3 && !strcmp(argv[1], "page-out")) {
        advise(argv[2], argv + 3, 16 * PAGE_BYTES, MADV_PAGEOUT);
    } else if (argc >= 3 && !strcmp(argv[1], "merged")) {
        /* Not by kpageflags: 6.12 says KSM there for all anonymous pages. */
        count_pages(argv[2], argv + 3, is_merged);
    } else if (argc >= 3 && !strcmp(argv[1], "resident")) {
        count_pages(argv[2], argv + 3, is_present);
    } else if (argc >= 3 && !strcmp(argv[1], "without-thp")) {
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
        execvp(argv[2], argv + 2);
        err(1, "%s", argv[2]);
    } else if (argc >= 3 && !strcmp(argv[1], "with-ksm")) {
        if (!prctl(SET_MEMORY_MERGE, 1, 0, 0, 0)) {
            execvp(argv[2], argv + 2);
        }
        err(1, "%s", argv[2]);
    } else if (argc == 3 && !strcmp(argv[1], "collapse-job")) {
        collapse_job(number(argv[2]));
    } else if (argc == 5 && !strcmp(argv[1], "write-job")) {
        write_job(number(argv[2]), argv[3], argv[4]);
    } else if (argc == 2 && !strcmp(argv[1], "fragment")) {
        fragment();
    } else {
        errx(2, "usage: map PID ADDRESS FRAMES | fragment | "
                "without-thp|with-ksm COMMAND... | collapse-job SECONDS | "
                "write-job SECONDS FILE TEXT | "
                "huge|split|collapse|page-out|merged|resident PID ADDRESS...");
    }
    return 0;
}
