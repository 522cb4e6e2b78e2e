/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the daemon's sockets are. */
#ifndef VHP_ENDPOINT_H
#define VHP_ENDPOINT_H

#include <sys/socket.h>
#include <sys/un.h>

#include "lib/text.h"

#define VHP_DEFAULT_RUNTIME_DIR "/run/virtio-hugepage"
#define VHP_VM_SOCKET "vm.sock"
#define VHP_ADMIN_SOCKET "admin.sock"
#define VHP_OBSERVER_SOCKET "observer.sock"

bool vhp_endpoint(const char *runtime_dir, const char *name,
                  struct sockaddr_un *address, GError **error);

#endif
