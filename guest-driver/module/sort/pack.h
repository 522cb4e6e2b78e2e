/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Empties sparsely used frames into the free pages of others, so that the balloon driver
 * can report them. While the host is short, it also drops frames of cold page cache.
 */
#ifndef VIRTIO_HUGEPAGE_PACK_H
#define VIRTIO_HUGEPAGE_PACK_H

#include <linux/types.h>

int vh_pack_init(void);

/* Call after each scan. Returns whether vh_pack() has work. */
bool vh_plan_packing(void);
/* Goes on for one turn. */
void vh_pack(void);

/* Whether it would drop cold page cache, which it needs heat to find */
bool vh_packing_needs_heat(void);

#endif
