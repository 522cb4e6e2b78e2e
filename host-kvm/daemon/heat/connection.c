/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "heat/connection.h"

#include <errno.h>
#include <unistd.h>

#include "endpoint.h"

#define PATIENCE_SECONDS 120

bool vhp_observer_socket_exists(const VhpOptions *options)
{
    g_autofree char *path =
        g_build_filename(options->runtime_dir, VHP_OBSERVER_SOCKET, NULL);

    return g_file_test(path, G_FILE_TEST_EXISTS);
}

int vhp_observer_connect(const VhpOptions *options, GError **error)
{
    const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
    struct sockaddr_un address;
    int fd;

    if (!vhp_observer_socket_exists(options)) {
        g_set_error(error, VHP_ERROR, 0,
                    "the observer's socket is off; run 'systemctl enable "
                    "--now virtio-hugepage-observer.socket'");
        return -1;
    }
    if (!vhp_endpoint(options->runtime_dir, VHP_OBSERVER_SOCKET, &address,
                      error)) {
        return -1;
    }
    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address))) {
        g_set_error(error, VHP_ERROR, 0, "cannot connect to %s: %s",
                    address.sun_path, g_strerror(errno));
        if (fd >= 0) {
            close(fd);
        }
        return -1;
    }
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    return fd;
}
