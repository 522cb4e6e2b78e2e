/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pins.h"

#include <err.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/kvm.h>
#include <linux/mempolicy.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

void interleave(void)
{
    unsigned long nodes = 0x3;

    if (syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &nodes, 8)) {
        err(1, "set_mempolicy");
    }
}

void pin_for_dma(const Region *region)
{
    struct iovec buffer = { region->start, region->pages * PAGE_BYTES };
    struct io_uring_params params = { 0 };
    long ring = syscall(SYS_io_uring_setup, 1, &params);

    if (ring < 0 || syscall(SYS_io_uring_register, ring,
                            IORING_REGISTER_BUFFERS, &buffer, 1)) {
        err(1, "io_uring");
    }
}

void nest(void)
{
    int kvm = open("/dev/kvm", O_RDWR);

    if (kvm < 0 || ioctl(kvm, KVM_CREATE_VM, 0) < 0) {
        err(1, "/dev/kvm");
    }
    close(kvm);
}

void lock(const Region *region)
{
    if (mlock(region->start, region->pages * PAGE_BYTES)) {
        err(1, "mlock");
    }
}

/* The pipe holds one page of each 2 MiB. */
void pin(const Region *region)
{
    int ends[2];

    if (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ,
                            region->pages / FRAME_PAGES * PAGE_BYTES) < 0) {
        err(1, "pipe");
    }
    for (uint64_t page = 0; page < region->pages; page += FRAME_PAGES) {
        struct iovec piece = { page_words(region, page), PAGE_BYTES };

        if (vmsplice(ends[1], &piece, 1, 0) < 0) {
            err(1, "vmsplice");
        }
    }
}
