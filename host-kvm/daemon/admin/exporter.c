/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "admin/exporter.h"

#include <errno.h>
#include <unistd.h>

#include <glib-unix.h>
#include <microhttpd.h>

#include "io/clock.h"
#include "admin/metrics.h"
#include "lib/pace.h"

#define MAX_CONNECTIONS 8U
#define IDLE_SECONDS 10U
#define SCRAPES_PER_SECOND 5

struct VhpExporter {
    VhpOverview *overview;

    char *listen;
    struct MHD_Daemon *server;
    guint server_source;
    guint server_timer;
    VhpBucket scrapes;

    char *textfile;
    guint textfile_source;
    bool textfile_failing;
};

static enum MHD_Result respond(struct MHD_Connection *connection,
                               unsigned status, GString *body)
{
    size_t size = body->len;
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback(
            size, g_string_free(body, false), g_free);

    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");

    enum MHD_Result result = MHD_queue_response(connection, status, response);

    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result serve(void *data, struct MHD_Connection *connection,
                             const char *url, const char *method,
                             const char *version, const char *upload,
                             size_t *upload_size, void **request)
{
    VhpExporter *exporter = data;

    if (!g_str_equal(url, "/metrics") ||
        (!g_str_equal(method, "GET") && !g_str_equal(method, "HEAD"))) {
        return respond(connection, MHD_HTTP_NOT_FOUND,
                       g_string_new("There is only GET /metrics.\n"));
    }
    if (!vhp_bucket_take(&exporter->scrapes, SCRAPES_PER_SECOND,
                         vhp_monotonic_ms())) {
        return respond(connection, MHD_HTTP_TOO_MANY_REQUESTS,
                       g_string_new("At most 5 scrapes a second.\n"));
    }
    return respond(connection, MHD_HTTP_OK,
                   vhp_metrics_print(exporter->overview));
}

static unsigned connections(const VhpExporter *exporter)
{
    return MHD_get_daemon_info(exporter->server,
                               MHD_DAEMON_INFO_CURRENT_CONNECTIONS)
        ->num_connections;
}

static gboolean run_server(void *data)
{
    VhpExporter *exporter = data;
    MHD_UNSIGNED_LONG_LONG wait_ms;
    unsigned before;

    g_clear_handle_id(&exporter->server_timer, g_source_remove);
    /*
     * At its limit the server stops listening, and resumes only at the start of
     * a run. After one that closed every connection, no event would bring that.
     */
    do {
        before = connections(exporter);
        MHD_run(exporter->server);
    } while (connections(exporter) < before);
    if (MHD_get_timeout(exporter->server, &wait_ms) == MHD_YES) {
        exporter->server_timer = g_timeout_add(wait_ms, run_server, data);
    }
    return G_SOURCE_CONTINUE;
}

static gboolean server_is_ready(int fd, GIOCondition condition, void *data)
{
    return run_server(data);
}

static struct MHD_Daemon *start_server(VhpExporter *exporter,
                                       const char *listen, GError **error)
{
    struct sockaddr_storage address;

    if (!vhp_parse_address(listen, &address, error)) {
        return NULL;
    }

    struct MHD_Daemon *server = MHD_start_daemon(
        MHD_USE_EPOLL | (address.ss_family == AF_INET6 ? MHD_USE_IPv6 : 0), 0,
        NULL, NULL, serve, exporter, MHD_OPTION_SOCK_ADDR, &address,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);

    if (!server) {
        g_set_error(error, VHP_ERROR, 0, "cannot serve metrics on %s: %s",
                    listen, g_strerror(errno));
    }
    return server;
}

/* The old server goes first, as the new one may want the same port. */
static bool listen_on(VhpExporter *exporter, const char *listen, GError **error)
{
    g_clear_handle_id(&exporter->server_source, g_source_remove);
    g_clear_handle_id(&exporter->server_timer, g_source_remove);
    g_clear_pointer(&exporter->server, MHD_stop_daemon);
    g_clear_pointer(&exporter->listen, g_free);
    if (!listen ||
        !(exporter->server = start_server(exporter, listen, error))) {
        return !listen;
    }

    const union MHD_DaemonInfo *info =
        MHD_get_daemon_info(exporter->server, MHD_DAEMON_INFO_EPOLL_FD);

    exporter->listen = g_strdup(listen);
    exporter->server_source =
        g_unix_fd_add(info->epoll_fd, G_IO_IN, server_is_ready, exporter);
    return true;
}

static gboolean write_textfile(void *data)
{
    VhpExporter *exporter = data;
    g_autoptr(GString) text = vhp_metrics_print(exporter->overview);
    g_autoptr(GError) error = NULL;

    if (!g_file_set_contents_full(
            exporter->textfile, text->str, (gssize)text->len,
            G_FILE_SET_CONTENTS_CONSISTENT, 0644, &error) &&
        !exporter->textfile_failing) {
        g_warning("cannot write the metrics: %s", error->message);
    }
    exporter->textfile_failing = error;
    return G_SOURCE_CONTINUE;
}

static void replace_textfile(VhpExporter *exporter, const char *path,
                             unsigned seconds)
{
    /* A file left behind would go on being scraped as if it were fresh. */
    if (exporter->textfile && g_strcmp0(exporter->textfile, path) != 0) {
        unlink(exporter->textfile);
    }
    g_clear_handle_id(&exporter->textfile_source, g_source_remove);
    g_free(exporter->textfile);
    exporter->textfile = g_strdup(path);
    exporter->textfile_failing = false;
    if (path) {
        write_textfile(exporter);
        exporter->textfile_source =
            g_timeout_add_seconds(seconds, write_textfile, exporter);
    }
}

bool vhp_exporter_configure(VhpExporter *exporter, const VhpConfig *config,
                            GError **error)
{
    if (g_strcmp0(config->listen, exporter->listen) != 0) {
        g_autofree char *before = g_strdup(exporter->listen);

        if (!listen_on(exporter, config->listen, error)) {
            listen_on(exporter, before, NULL);
            return false;
        }
    }
    replace_textfile(exporter, config->textfile, config->textfile_seconds);
    return true;
}

VhpExporter *vhp_exporter_new(VhpOverview *overview)
{
    VhpExporter *exporter = g_new0(VhpExporter, 1);

    exporter->overview = overview;
    return exporter;
}

void vhp_exporter_free(VhpExporter *exporter)
{
    listen_on(exporter, NULL, NULL);
    replace_textfile(exporter, NULL, 0);
    g_free(exporter);
}
