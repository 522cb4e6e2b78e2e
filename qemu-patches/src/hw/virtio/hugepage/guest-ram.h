/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: finds guest RAM among QEMU's memory regions */
#ifndef HW_VIRTIO_HUGEPAGE_GUEST_RAM_H
#define HW_VIRTIO_HUGEPAGE_GUEST_RAM_H

#include "engine/layout.h"

/*
 * The layout keeps its memory regions alive. This needs the BQL, and so does
 * any change to the layout's references.
 */
VhpLayout *vhp_guest_ram_layout(unsigned frame_shift);

#endif
