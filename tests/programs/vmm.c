/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The least that makes a KVM process: it fills 128 MiB of RAM, gives that to a
 * VM with one vCPU, prints the address, and waits. It marks nothing as QEMU
 * would. With "shared", its RAM is a memfd.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME_BYTES (UINT64_C(2) << 20)
#define RAM_BYTES (64 * FRAME_BYTES)

static char *map_ram(int file)
{
    char *room = mmap(NULL, RAM_BYTES + FRAME_BYTES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *ram = room + -(uintptr_t)room % FRAME_BYTES;
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;

    if (room == MAP_FAILED || (file >= 0 && ftruncate(file, RAM_BYTES)) ||
        mmap(ram, RAM_BYTES, PROT_READ | PROT_WRITE, flags | MAP_FIXED, file,
             0) == MAP_FAILED) {
        err(EXIT_FAILURE, "cannot map RAM");
    }
    return memset(ram, 1, RAM_BYTES);
}

int main(int argc, char **argv)
{
    char *ram = map_ram(argc > 1 ? memfd_create("ram", 0) : -1);
    struct kvm_userspace_memory_region slot = {
        .memory_size = RAM_BYTES,
        .userspace_addr = (uintptr_t)ram,
    };
    int vm = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);
    int vcpu = ioctl(vm, KVM_CREATE_VCPU, 0);

    if (ioctl(vm, KVM_SET_USER_MEMORY_REGION, &slot) ||
        mmap(NULL, sizeof(struct kvm_run), PROT_READ | PROT_WRITE, MAP_SHARED,
             vcpu, 0) == MAP_FAILED) {
        err(EXIT_FAILURE, "cannot make a VM");
    }
    printf("%ju\n", (uintmax_t)(uintptr_t)ram);
    fflush(stdout);
    pause();
}
