/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Carries guest-port.h over a socket. QEMU listens for a peer of the guest's
 * port, and the engine's thread connects to that as any other program could.
 */
#ifndef VHP_PORT_SOCKET_H
#define VHP_PORT_SOCKET_H

#include "guest-port.h"
#include "lib/qemu-args.h"
#include "stream.h"

typedef struct VhpPortSocket {
    bool exists;
    VhpStream stream;
    VhpGuestPort guest;
} VhpPortSocket;

/*
 * Looks for the port among QEMU's options, while the descriptors are still as
 * QEMU got them. Returns false if there is one that cannot be reached.
 */
bool vhp_port_socket_find(VhpPortSocket *port, const VhpQemuArgs *args);

/* Returns what to poll for. */
struct pollfd vhp_port_socket_prepare(VhpPortSocket *port,
                                      const VhpRound *round);
void vhp_port_socket_serve(VhpPortSocket *port, VhpRound *round,
                           const struct pollfd *watch);
void vhp_port_socket_hang_up(VhpPortSocket *port, VhpRound *round);

#endif
