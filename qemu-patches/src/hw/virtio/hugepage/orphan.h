/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-hugepage: the link of a carrier whose device the guest has ejected
 *
 * Without it the VM would keep whatever it had borrowed from the others.
 */
#ifndef HW_VIRTIO_HUGEPAGE_ORPHAN_H
#define HW_VIRTIO_HUGEPAGE_ORPHAN_H

#include "link.h"

/* Connects the detached @carrier to where @chr leads. */
void vhp_orphan_connect(VhpCarrier *carrier, CharFrontend *chr);

/* Call it before a new device adopts the carrier. */
void vhp_orphan_disconnect(void);

#endif
