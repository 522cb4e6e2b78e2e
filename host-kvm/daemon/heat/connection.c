/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "heat/connection.h"

#include <errno.h>
#include <unistd.h>

#include "endpoint.h"

#define PROGRAM "virtio-hugepage-observer"
#define PATIENCE_SECONDS 120

static bool has_socket(const VhpOptions *options)
{
    g_autofree char *path =
        g_build_filename(options->runtime_dir, VHP_OBSERVER_SOCKET, NULL);

    return g_file_test(path, G_FILE_TEST_EXISTS);
}

static bool dial(VhpConnection *connection, const VhpOptions *options,
                 GError **error)
{
    struct sockaddr_un address;

    connection->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return vhp_endpoint(options->runtime_dir, VHP_OBSERVER_SOCKET, &address,
                        error) &&
           (!connect(connection->fd, (struct sockaddr *)&address,
                     sizeof(address)) ||
            vhp_fail(error, "cannot connect to %s: %s", address.sun_path,
                     g_strerror(errno)));
}

static bool spawn(VhpConnection *connection, const VhpOptions *options,
                  GError **error)
{
    g_autoptr(GSubprocessLauncher) launcher =
        g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_NONE);
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    g_autofree char *folder = self ? g_path_get_dirname(self) : NULL;
    g_autofree char *program = g_build_filename(folder, PROGRAM, NULL);
    int ends[2];

    if (!self) {
        return false;
    }
    /* A made-up host below another root takes no privilege. */
    if (geteuid() && g_str_equal(options->root, "/")) {
        return vhp_fail(error,
                        "the observer's socket is off; run 'systemctl enable "
                        "--now virtio-hugepage-observer.socket'");
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        return vhp_fail(error, "cannot start " PROGRAM ": %s",
                        g_strerror(errno));
    }
    connection->fd = ends[0];
    g_subprocess_launcher_take_stdin_fd(launcher, ends[1]);
    connection->child = g_subprocess_launcher_spawn(
        launcher, error, program, "--root", options->root, "--runtime-dir",
        options->runtime_dir, NULL);
    return connection->child;
}

VhpConnection *vhp_connection_open(const VhpOptions *options, GError **error)
{
    VhpConnection *connection = g_new0(VhpConnection, 1);
    const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };

    connection->fd = -1;
    if (!(has_socket(options) ? dial : spawn)(connection, options, error)) {
        vhp_connection_close(connection, false);
        return NULL;
    }
    setsockopt(connection->fd, SOL_SOCKET, SO_RCVTIMEO, &patience,
               sizeof(patience));
    setsockopt(connection->fd, SOL_SOCKET, SO_SNDTIMEO, &patience,
               sizeof(patience));
    return connection;
}

void vhp_connection_close(VhpConnection *connection, bool wait)
{
    if (connection->fd >= 0) {
        close(connection->fd);
    }
    if (connection->child && wait) {
        g_subprocess_wait(connection->child, NULL, NULL);
    }
    g_clear_object(&connection->child);
    g_free(connection);
}
