/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A FUSE server that never answers a read, like an NFS server that has gone.
 * It mounts one large file on PATH, and prints "ready". Killing it ends the
 * reads.
 *
 *   staller PATH scatter MIB  leaves locked folios all over that much memory
 *   staller PATH hold         keeps a hot heap, and holds its own mmap lock for
 *                             reading
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "pagemap.h"

#define FILE_BYTES (1ULL << 40)
#define SCATTER_STRIDE (128 * PAGE_BYTES)
#define HEAP_BYTES (4 * FRAME_BYTES)
#define READ_PAUSE_US 100000

static void reply(int fuse, const struct fuse_in_header *request, int error,
                  void *body, size_t size)
{
    struct fuse_out_header header = { sizeof(header) + size, error,
                                      request->unique };
    struct iovec parts[] = { { &header, sizeof(header) }, { body, size } };

    if (writev(fuse, parts, 2) < 0) {
        err(1, "reply");
    }
}

static void answer(int fuse, const struct fuse_in_header *request)
{
    struct fuse_init_out init = {
        .major = FUSE_KERNEL_VERSION,
        .minor = FUSE_KERNEL_MINOR_VERSION,
        .max_readahead = PAGE_BYTES,
        .flags = FUSE_ASYNC_READ,
        .max_background = UINT16_MAX,
        .congestion_threshold = UINT16_MAX,
    };
    struct fuse_attr_out attributes = {
        .attr_valid = UINT32_MAX,
        .attr = { .ino = FUSE_ROOT_ID, .size = FILE_BYTES, .mode = S_IFREG },
    };
    struct fuse_open_out opened = { 0 };

    if (request->opcode == FUSE_INIT) {
        reply(fuse, request, 0, &init, sizeof(init));
    } else if (request->opcode == FUSE_GETATTR) {
        reply(fuse, request, 0, &attributes, sizeof(attributes));
    } else if (request->opcode == FUSE_OPEN) {
        reply(fuse, request, 0, &opened, sizeof(opened));
    } else if (request->opcode != FUSE_READ &&
               request->opcode != FUSE_INTERRUPT) {
        reply(fuse, request, -ENOSYS, NULL, 0);
    }
}

static void serve(int fuse)
{
    static union {
        struct fuse_in_header header;
        char bytes[2 * FUSE_MIN_READ_BUFFER];
    } request;

    while (read(fuse, &request, sizeof(request)) > 0) {
        answer(fuse, &request.header);
    }
    err(1, "/dev/fuse");
}

static void ready(void)
{
    printf("ready %d\n", getpid());
    fflush(stdout);
}

/* Readahead locks a folio and does not wait for it. */
static void scatter(int file, uint64_t bytes)
{
    uint8_t *spacer = map_frames(bytes, MADV_NOHUGEPAGE);

    for (uint64_t at = 0; at < bytes; at += SCATTER_STRIDE) {
        madvise(spacer + at, SCATTER_STRIDE, MADV_POPULATE_WRITE);
        posix_fadvise(file, (off_t)at, PAGE_BYTES, POSIX_FADV_WILLNEED);
    }
    munmap(spacer, bytes);
    ready();
    pause();
}

/* Unlike a page fault, a read of /proc/PID/mem waits with the lock held. */
static void *read_with_lock(void *mapped)
{
    int memory = open("/proc/self/mem", O_RDONLY);
    char byte;

    if (memory >= 0 && pread(memory, &byte, 1, (off_t)mapped) == 1) {
        errx(1, "the read did not stall");
    }
    err(1, "/proc/self/mem");
}

static void hold(int file)
{
    void *mapped = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_PRIVATE, file, 0);
    volatile uint8_t *heap = map_frames(HEAP_BYTES, MADV_NORMAL);
    pthread_t reader;

    if (mapped == MAP_FAILED) {
        err(1, "mmap");
    }
    ready();
    pthread_create(&reader, NULL, read_with_lock, mapped);
    for (;;) {
        for (uint64_t at = 0; at < HEAP_BYTES; at += PAGE_BYTES) {
            heap[at] = 1;
        }
        usleep(READ_PAUSE_US);
    }
}

int main(int argc, char **argv)
{
    int fuse = open("/dev/fuse", O_RDWR), file;
    struct stat status;
    char options[80];

    if (argc < 3) {
        errx(2, "usage: staller PATH scatter MIB | staller PATH hold");
    }
    snprintf(options, sizeof(options), "fd=%d,rootmode=%o,user_id=0,group_id=0",
             fuse, S_IFREG);
    if (fuse < 0 || close(creat(argv[1], 0600)) ||
        mount("staller", argv[1], "fuse", MS_RDONLY, options)) {
        err(1, "mount");
    }
    if (fork()) {
        serve(fuse);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(fuse);
    file = open(argv[1], O_RDONLY);
    if (file < 0 || fstat(file, &status)) {
        err(1, "%s", argv[1]);
    }
    if (argc > 3) {
        scatter(file, strtoull(argv[3], NULL, 10) << 20);
    } else {
        hold(file);
    }
    return 0;
}
