/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The whole daemon, on a host that has no huge page left. An honest VM holds
 * all 128, and must keep its half whatever the other peer says. Each message
 * takes a second, and a peer that is dropped connects again.
 */
#include <stdlib.h>
#include <unistd.h>

#include <glib/gstdio.h>

#include "daemon.h"
#include "endpoint.h"
#include "ends.h"
#include "admin/metrics.h"
#include "link/query.h"
#include "admin/status.h"

#define FRAMES 128
#define QUERY_ID 7

typedef struct Scene {
    VhpDaemon *daemon;
    int honest;
    uint64_t held;
    uint64_t budget;
} Scene;

static char *folder;
static gint64 now_us;

/* The linker puts these two in place of GLib's, so that runs repeat. */
gint64 __wrap_g_get_monotonic_time(void);
guint32 __wrap_g_random_int(void);

gint64 __wrap_g_get_monotonic_time(void)
{
    return now_us;
}

guint32 __wrap_g_random_int(void)
{
    return QUERY_ID;
}

/* Writes @text to a file in the folder, or removes the file. */
static void put(const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *parent = g_path_get_dirname(path);

    if (text) {
        g_mkdir(parent, 0700);
        g_assert_true(g_file_set_contents(path, text, -1, NULL));
    } else {
        g_remove(path);
    }
}

static void remove_folder(void)
{
    static const char *const names[] = { "proc/buddyinfo", "proc", "config",
                                         "lock", "" };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        put(names[i], NULL);
    }
}

static void check_log(const char *domain, GLogLevelFlags level,
                      const char *line, void *unused)
{
    g_autofree char *clean = vhp_text_clean(line, SIZE_MAX);

    g_assert_cmpstr(line, ==, clean);
}

static void make_folder(void)
{
    folder = g_dir_make_tmp("vhp-fuzz-XXXXXX", NULL);
    atexit(remove_folder);
    put("proc/buddyinfo", "Node 0, zone Normal 90000 0\n");
    put("config", "[vm all]\ncgroup = *\nmax-weight = 100\n");
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
    g_log_set_handler(NULL, G_LOG_LEVEL_MESSAGE, check_log, NULL);
}

static void settle(void)
{
    while (g_main_context_iteration(NULL, false)) {
    }
}

/* Returns false if the daemon has hung up. */
static bool drain(int fd, GByteArray *into)
{
    uint8_t bytes[4096];
    ssize_t size;

    while ((size = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0) {
        g_byte_array_append(into, bytes, size);
    }
    return size && errno == EAGAIN;
}

static int connect_as(const Scene *scene, pid_t pid)
{
    struct ucred peer = { .pid = pid, .uid = geteuid() + 1 };
    int fds[2];

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
    vhp_link_server_accept(scene->daemon->parts.link_server, fds[0], &peer);
    return fds[1];
}

static void say(int fd, VhpLinkType type, const void *fixed, const void *item)
{
    g_autoptr(GBytes) bytes = vhp_message_build(type, fixed, item, !!item);
    size_t size = g_bytes_get_size(bytes);

    g_assert_cmpint(write(fd, g_bytes_get_data(bytes, NULL), size), ==, size);
}

static void report_honestly(const Scene *scene)
{
    VhpLinkReport report = { .own_budget = VHP_LINK_NONE, .frames = FRAMES };
    VhpLinkNodeReport node = {
        .flags = scene->budget > scene->held ? VHP_NODE_F_STARVED : 0,
        .held = scene->held,
        .demand = FRAMES,
        .active = FRAMES,
    };

    say(scene->honest, VHP_LINK_REPORT, &report, &node);
}

static void pass_a_second(Scene *scene)
{
    g_autoptr(GByteArray) heard = g_byte_array_new();
    VhpMessage message;

    now_us += G_USEC_PER_SEC;
    settle();
    g_source_set_ready_time(
        g_main_context_find_source_by_id(NULL, scene->daemon->rounds.source),
        0);
    settle();

    g_assert_true(drain(scene->honest, heard));
    for (size_t at = 0; at < heard->len;) {
        VhpLinkNodeGrant grant;

        at += vhp_message_parse(&message, heard->data + at, heard->len - at);
        if (message.header.type == VHP_LINK_GRANT) {
            g_assert_cmpuint(message.header.nr_items, ==, 1);
            vhp_message_item(&message, 0, &grant);
            g_assert_cmpuint(grant.budget, >=, FRAMES / 2);
            g_assert_cmpuint(grant.budget, <=, 2 * FRAMES);
            scene->budget = grant.budget;
            scene->held = MIN(scene->held, grant.budget);
        }
    }
    if (heard->len) {
        report_honestly(scene);
    }
}

static Scene begin(void)
{
    VhpLinkHello hello = { VHP_LINK_MAGIC, 1, 21, .name = "honest" };
    Scene scene = { .held = FRAMES };

    if (!folder) {
        make_folder();
    }

    g_autofree char *config = g_build_filename(folder, "config", NULL);
    VhpOptions options = { folder, config, folder, 2 * FRAMES };

    now_us += G_TIME_SPAN_HOUR;
    scene.daemon = vhp_daemon_new(&options, NULL);
    g_assert_nonnull(scene.daemon);
    scene.honest = connect_as(&scene, getppid());
    say(scene.honest, VHP_LINK_HELLO, &hello, NULL);
    report_honestly(&scene);
    settle();
    return scene;
}

static void finish(Scene *scene)
{
    vhp_daemon_free(scene->daemon);
    close(scene->honest);
    put("state.json", NULL);
}

/* Nothing that a peer says may break a line, or reach a terminal. */
static void check_document(const char *text, size_t size)
{
    g_autoptr(JsonObject) document = vhp_document_parse(text, size, NULL);

    g_assert_nonnull(document);
    for (size_t i = 0; i < size; i++) {
        g_assert_false(g_ascii_iscntrl(text[i]));
    }
}

static void check_views(VhpDaemon *daemon)
{
    g_autoptr(GString) status = vhp_status_print(&daemon->parts, NULL);
    g_autoptr(GString) metrics = vhp_metrics_print(&daemon->parts);

    check_document(status->str, status->len);
    g_assert_true(g_utf8_validate(metrics->str, -1, NULL));
    for (char *rest = metrics->str; *rest;) {
        const char *line = strsep(&rest, "\n");

        g_assert_true(*line == '#' ||
                      g_str_has_prefix(line, "virtio_hugepage_"));
    }
}

static void on_answer(void *fleet, const VhpVm *vm, const VhpMessage *answer,
                      const char *failure)
{
    if (answer) {
        g_autoptr(JsonObject) document = vhp_status_answer(fleet, vm, answer);
        g_autofree char *text = vhp_json_print(document, false);

        check_document(text, strlen(text));
    }
}

/* Answers count only if there is a question. */
static void ask_for(const Scene *scene, unsigned type)
{
    for (guint i = 0; i < scene->daemon->fleet.vms->len; i++) {
        VhpVm *vm = scene->daemon->fleet.vms->pdata[i];

        if (vm->peer.pid == getpid() && g_queue_is_empty(&vm->queries) &&
            (type == VHP_LINK_MAP || type == VHP_LINK_EXPLANATION)) {
            vhp_query_ask(vm, type - 1, 0, on_answer, &scene->daemon->fleet);
        }
    }
}

bool fuzz_daemon_end(const uint8_t *data, size_t size, GByteArray *said)
{
    g_autoptr(GByteArray) later = g_byte_array_new();
    Scene scene = begin();
    int peer = connect_as(&scene, getpid());
    bool stayed = true;

    for (size_t at = 0, length; at < size; at += length) {
        VhpMessage message = { 0 };

        length =
            MIN(vhp_message_parse(&message, data + at, size - at), size - at);
        ask_for(&scene, message.header.type);
        send(peer, data + at, length / 2, MSG_NOSIGNAL);
        settle();
        send(peer, data + at + length / 2, length - length / 2, MSG_NOSIGNAL);
        pass_a_second(&scene);
        if (!drain(peer, stayed ? said : later)) {
            stayed = false;
            close(peer);
            peer = connect_as(&scene, getpid());
        }
    }
    if (scene.daemon->fleet.vms->len > 1) {
        check_views(scene.daemon);
    }
    close(peer);
    finish(&scene);
    return stayed;
}

void fuzz_admin(const uint8_t *data, size_t size)
{
    g_autoptr(GByteArray) reply = g_byte_array_new();
    Scene scene = begin();
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address;

    g_assert_true(vhp_endpoint(folder, VHP_ADMIN_SOCKET, &address, NULL));
    g_assert_no_errno(
        connect(fd, (const struct sockaddr *)&address, sizeof(address)));
    send(fd, data, size, MSG_NOSIGNAL);
    send(fd, "\n", 1, MSG_NOSIGNAL);
    settle();
    /* A question to the VM ends when the VM leaves. */
    shutdown(scene.honest, SHUT_RDWR);
    settle();

    g_assert_false(drain(fd, reply));
    g_assert_true(reply->len && reply->data[reply->len - 1] == '\n');
    check_document((const char *)reply->data, reply->len - 1);
    close(fd);
    finish(&scene);
}
