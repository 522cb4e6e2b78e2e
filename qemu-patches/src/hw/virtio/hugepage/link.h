/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the connection to virtio-hugepaged. It needs the BQL. */
#ifndef HW_VIRTIO_HUGEPAGE_LINK_H
#define HW_VIRTIO_HUGEPAGE_LINK_H

#include "chardev/char-fe.h"
#include "carrier.h"

typedef struct VhpLink VhpLink;

bool vhp_link_check(CharFrontend *chr, Error **errp);
VhpLink *vhp_link_new(CharFrontend *chr, VhpCarrier *carrier);
void vhp_link_free(VhpLink *link);

/* Sends what has changed. Call it after each of the worker's rounds. */
void vhp_link_update(VhpLink *link);

/* Whether a daemon has greeted us on the present connection */
bool vhp_link_is_up(const VhpLink *link);

#endif
