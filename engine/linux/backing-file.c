/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/backing-file.h"

#include <fcntl.h>

VhpObstacle vhp_file_obstacle(int fd, bool shared, uint64_t offset,
                              uint64_t frame_size)
{
    if (fd < 0) {
        return VHP_OBSTACLE_NONE;
    }
    /* Only files in memory have seals. fstatfs() could wait for a server. */
    if (fcntl(fd, F_GET_SEALS) < 0) {
        return VHP_OBSTACLE_DISK_FILE;
    }
    if (!shared) {
        return VHP_OBSTACLE_PRIVATE_FILE;
    }
    return offset % frame_size ? VHP_OBSTACLE_OUT_OF_STEP : VHP_OBSTACLE_NONE;
}
