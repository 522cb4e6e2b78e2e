/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Words for what keeps guest RAM from ever being promoted */
#ifndef VHP_OBSTACLE_H
#define VHP_OBSTACLE_H

#include "virtio_hugepage_link.h"

typedef struct VhpObstacleWords {
    const char *name;
    const char *reason; /* with the fix in short, for a VM's state */
    const char *fix; /* NULL if there is none worth the trouble */
} VhpObstacleWords;

/* Accepts any value, since a newer device may know more obstacles. */
VhpObstacleWords vhp_obstacle_words(unsigned obstacle);

/* The one with a fix that has the most @frames, or VHP_OBSTACLE_NONE */
VhpObstacle vhp_main_obstacle(const uint64_t frames[VHP_LINK_MAX_OBSTACLES]);

uint64_t vhp_unmanaged_frames(const uint64_t frames[VHP_LINK_MAX_OBSTACLES]);

#endif
