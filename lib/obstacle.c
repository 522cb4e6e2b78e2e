/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/obstacle.h"

#include <stddef.h>

/* clang-format off */
static const VhpObstacleWords words[] = {
    [VHP_OBSTACLE_NONE] = { "none", "nothing is in the way", NULL },
    [VHP_OBSTACLE_PARTIAL] = {
        "partial",
        "a memory backend or a hole in RAM ends inside the frame",
        NULL,
    },
    [VHP_OBSTACLE_OUT_OF_STEP] = {
        "out-of-step",
        "guest and host addresses of some RAM are out of step: give each "
        "node, DIMM and file offset a multiple of 2 MiB",
        "make the size of each NUMA node and DIMM, each file offset and "
        "max-ram-below-4g a multiple of 2 MiB; if the RAM is a memfd, start "
        "stock QEMU through virtio-hugepage-run",
    },
    [VHP_OBSTACLE_PRIVATE_FILE] = {
        "private-file",
        "Linux makes no huge pages in RAM that is a private mapping of a "
        "file: set share=on, or use memory-backend-ram",
        "use memory-backend-ram in place of -mem-path, or a memfd or a file "
        "on tmpfs with share=on",
    },
    [VHP_OBSTACLE_DISK_FILE] = {
        "disk-file",
        "Linux promotes nothing in RAM that is a file outside tmpfs: use "
        "tmpfs, hugetlbfs or memory-backend-memfd",
        "put the file on tmpfs or hugetlbfs, or use memory-backend-memfd",
    },
    [VHP_OBSTACLE_SHMEM_DENIED] = {
        "shmem-denied",
        "the host denies huge pages to shared memory: set its shmem_enabled "
        "to advise",
        "echo advise > /sys/kernel/mm/transparent_hugepage/shmem_enabled",
    },
};
/* clang-format on */

VhpObstacleWords vhp_obstacle_words(unsigned obstacle)
{
    return obstacle < sizeof(words) / sizeof(*words) ?
               words[obstacle] :
               (VhpObstacleWords){ "unknown", "the cause is unknown", NULL };
}

VhpObstacle vhp_main_obstacle(const uint64_t frames[VHP_LINK_MAX_OBSTACLES])
{
    VhpObstacle worst = VHP_OBSTACLE_NONE;
    uint64_t most = 0;

    for (unsigned i = 0; i < VHP_LINK_MAX_OBSTACLES; i++) {
        if (vhp_obstacle_words(i).fix && frames[i] > most) {
            worst = i;
            most = frames[i];
        }
    }
    return worst;
}

uint64_t vhp_unmanaged_frames(const uint64_t frames[VHP_LINK_MAX_OBSTACLES])
{
    uint64_t sum = 0;

    for (unsigned i = VHP_OBSTACLE_NONE + 1; i < VHP_LINK_MAX_OBSTACLES; i++) {
        sum += frames[i];
    }
    return sum;
}
