/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the observer does with the PAGEMAP_SCAN request on another process. */
#ifndef VHP_OBSERVER_PAGEMAP_H
#define VHP_OBSERVER_PAGEMAP_H

#include "sample.h"

/* Notes in each look whether its frame is huge, split, or has no memory. */
void vhp_classify_frames(int pagemap, VhpTarget *target);

/*
 * Makes KVM drop its mappings of the huge frames whose looks ask for a flush.
 */
void vhp_flush_frames(int pagemap, const VhpTarget *target);

#endif
