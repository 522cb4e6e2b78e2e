/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "client.h"

#include <errno.h>
#include <unistd.h>

#include "endpoint.h"

/* The daemon answers at once, unless it has to ask a VM. */
#define TIMEOUT_SECONDS 4
#define QUERY_TIMEOUT_SECONDS 20
#define MAX_REPLY (256 << 20)

JsonObject *vhp_request_new(const char *command, const char *vm)
{
    JsonObject *request = vhp_document_new();

    vhp_json_set_text(request, "command", command);
    if (vm) {
        g_autofree char *clean = vhp_text_clean(vm, SIZE_MAX);

        vhp_json_set_text(request, "vm", clean);
    }
    return request;
}

static bool exchange(int fd, const struct sockaddr_un *address,
                     const char *line, int seconds, GString *reply,
                     GError **error)
{
    struct timeval timeout = { .tv_sec = seconds };
    char bytes[16384];

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
    if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0) {
        return vhp_fail(error, "cannot reach the daemon at %s: %s; %s",
                        address->sun_path, g_strerror(errno),
                        errno == EACCES ?
                            "run as root, or join the socket's group" :
                            "is virtio-hugepaged running?");
    }
    /* If this fails, the daemon has hung up, and its reply says why. */
    send(fd, line, strlen(line), MSG_NOSIGNAL);

    while (reply->len < MAX_REPLY) {
        ssize_t size = recv(fd, bytes, sizeof(bytes), 0);

        if (size < 0 && errno == EINTR) {
            continue;
        }
        if (size < 0 && errno == EAGAIN) {
            return vhp_fail(
                error,
                "the daemon did not answer in %d seconds; is it stopped?",
                seconds);
        }
        if (size <= 0) {
            return vhp_fail(error, "the daemon hung up");
        }
        g_string_append_len(reply, bytes, size);
        if (bytes[size - 1] == '\n') {
            return true;
        }
    }
    return vhp_fail(error, "the daemon's reply is longer than 256 MiB");
}

static JsonObject *send_and_wait(const VhpCtl *ctl, JsonObject *request,
                                 int seconds, GError **error)
{
    g_autofree char *text = vhp_json_print(request, false);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    g_autoptr(GString) received = g_string_new(NULL);
    struct sockaddr_un address;

    if (!vhp_endpoint(ctl->runtime_dir, VHP_ADMIN_SOCKET, &address, error)) {
        return NULL;
    }

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0) {
        g_set_error(error, VHP_ERROR, 0, "socket: %s", g_strerror(errno));
        return NULL;
    }

    bool ok = exchange(fd, &address, line, seconds, received, error);

    close(fd);
    if (!ok) {
        return NULL;
    }

    g_autoptr(JsonObject) reply =
        vhp_document_parse(received->str, received->len, error);

    if (!reply) {
        g_prefix_error(error, "the daemon's reply is ");
        return NULL;
    }
    if (vhp_json_text(reply, "error")) {
        g_set_error_literal(error, VHP_ERROR, 0, vhp_json_text(reply, "error"));
        return NULL;
    }
    return g_steal_pointer(&reply);
}

JsonObject *vhp_request_send(const VhpCtl *ctl, JsonObject *request,
                             GError **error)
{
    return send_and_wait(ctl, request, TIMEOUT_SECONDS, error);
}

JsonObject *vhp_query_send(const VhpCtl *ctl, JsonObject *request,
                           GError **error)
{
    /* First find out quickly whether the daemon answers at all. */
    g_autoptr(JsonObject) status =
        vhp_ask(ctl, "status", vhp_json_text(request, "vm"), error);

    return status ? send_and_wait(ctl, request, QUERY_TIMEOUT_SECONDS, error) :
                    NULL;
}

JsonObject *vhp_ask(const VhpCtl *ctl, const char *command, const char *vm,
                    GError **error)
{
    g_autoptr(JsonObject) request = vhp_request_new(command, vm);

    return vhp_request_send(ctl, request, error);
}
