/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "port-socket.h"

/* libvirt makes the socket itself, and passes it on. */
static bool address_of_descriptor(const char *number,
                                  struct sockaddr_un *address)
{
    socklen_t size = sizeof(*address);
    guint64 fd;

    return g_ascii_string_to_unsigned(number, 10, 0, INT_MAX, &fd, NULL) &&
           !getsockname((int)fd, (struct sockaddr *)address, &size) &&
           address->sun_family == AF_UNIX && address->sun_path[0];
}

/* Absolute, since QEMU may change its directory */
static bool address_of_path(const char *path, struct sockaddr_un *address)
{
    g_autofree char *whole = g_canonicalize_filename(path, NULL);

    address->sun_family = AF_UNIX;
    return g_strlcpy(address->sun_path, whole, sizeof(address->sun_path)) <
           sizeof(address->sun_path);
}

bool vhp_port_socket_find(VhpPortSocket *port, const VhpQemuArgs *args)
{
    const VhpQemuOption *device =
        vhp_qemu_find(args, "device", "name", VH_PORT_NAME);
    const VhpQemuOption *chardev =
        vhp_qemu_find(args, "chardev", "id", vhp_qemu_get(device, "chardev"));
    const char *path = vhp_qemu_get(chardev, "path");
    const char *fd = vhp_qemu_get(chardev, "fd");

    if (vhp_qemu_is_on(chardev, "server")) {
        port->exists = fd ?
                           address_of_descriptor(fd, &port->stream.address) :
                           path && address_of_path(path, &port->stream.address);
    }
    return port->exists || !device;
}

struct pollfd vhp_port_socket_prepare(VhpPortSocket *port,
                                      const VhpRound *round)
{
    return vhp_stream_watch(&port->stream,
                            vhp_guest_port_room(&port->guest, round),
                            port->guest.port.unsent);
}

void vhp_port_socket_hang_up(VhpPortSocket *port, VhpRound *round)
{
    vhp_stream_hang_up(&port->stream);
    vhp_guest_port_forget_connection(&port->guest, round);
}

void vhp_port_socket_serve(VhpPortSocket *port, VhpRound *round,
                           const struct pollfd *watch)
{
    uint8_t data[VHP_STREAM_READ_SIZE];
    size_t room = MIN(sizeof(data), vhp_guest_port_room(&port->guest, round));
    ssize_t size = vhp_stream_exchange(&port->stream, watch,
                                       port->guest.port.unsent, data, room);

    if (size > 0) {
        vhp_guest_port_receive(&port->guest, round, data, size, vhp_now_ms());
    } else if (size < 0) {
        vhp_port_socket_hang_up(port, round);
    }
}
