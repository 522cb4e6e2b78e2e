/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef VHP_BACKING_FILE_H
#define VHP_BACKING_FILE_H

#include <stdbool.h>
#include <stdint.h>

#include "virtio_hugepage_link.h"

/*
 * What keeps transparent huge pages out of a mapping of @fd that starts at a
 * frame. Not for hugetlbfs. It never waits for a file system.
 */
VhpObstacle vhp_file_obstacle(int fd, bool shared, uint64_t offset,
                              uint64_t frame_size);

#endif
