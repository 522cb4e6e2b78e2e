/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * activate SOCKET COMMAND...: runs the command for each connection, with that
 * as its standard input. It stands in for a socket unit with Accept=yes.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (argc < 3) {
        errx(2, "usage: activate SOCKET COMMAND...");
    }
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
    umask(0); /* so that a daemon without privileges can connect */
    if (listener < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
        listen(listener, 1)) {
        err(1, "%s", argv[1]);
    }
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

        if (connection < 0) {
            err(1, "accept");
        }
        if (!fork()) {
            dup2(connection, STDIN_FILENO);
            execv(argv[2], argv + 2);
            err(1, "%s", argv[2]);
        }
        close(connection);
    }
}
