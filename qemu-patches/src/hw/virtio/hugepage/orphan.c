/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the link of a carrier whose device the guest has ejected */
#include "qemu/osdep.h"
#include "chardev/char-socket.h"
#include "qapi/error.h"
#include "qemu/sockets.h"
#include "orphan.h"

static CharFrontend orphan_chr;
static VhpLink *orphan_link;

static void after_round(void *opaque)
{
    vhp_link_update(orphan_link);
}

/* A chardev of our own, since management removes the device's along with it */
static Chardev *chardev_like(SocketChardev *model, Error **errp)
{
    UnixSocketAddressWrapper path = { .data = &model->addr->u.q_unix };
    SocketAddressLegacy address = {
        .type = SOCKET_ADDRESS_TYPE_UNIX,
        .u.q_unix = path,
    };
    ChardevSocket socket = {
        .addr = &address,
        .has_server = true,
        .server = false,
        .has_reconnect_ms = true,
        .reconnect_ms = model->reconnect_time_ms,
    };
    ChardevBackend backend = {
        .type = CHARDEV_BACKEND_KIND_SOCKET,
        .u.socket.data = &socket,
    };

    if (model->addr->type != SOCKET_ADDRESS_TYPE_UNIX) {
        error_setg(errp, "its chardev has no Unix socket path");
        return NULL;
    }
    return qemu_chardev_new(NULL, TYPE_CHARDEV_SOCKET, &backend, NULL, errp);
}

void vhp_orphan_connect(VhpCarrier *carrier, CharFrontend *chr)
{
    Error *err = NULL;
    Chardev *own =
        chardev_like(SOCKET_CHARDEV(qemu_chr_fe_get_driver(chr)), &err);

    if (!own) {
        warn_reportf_err(err, "the ejected virtio-hugepage device keeps its "
                              "last budget: ");
        return;
    }
    qemu_chr_fe_init(&orphan_chr, own, &error_abort);
    orphan_link = vhp_link_new(&orphan_chr, carrier);
    vhp_carrier_on_round(carrier, after_round, NULL);
}

void vhp_orphan_disconnect(void)
{
    if (orphan_link) {
        g_clear_pointer(&orphan_link, vhp_link_free);
        qemu_chr_fe_deinit(&orphan_chr, true);
    }
}
