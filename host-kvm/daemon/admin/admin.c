/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "admin/admin.h"

#include <string.h>
#include <unistd.h>

#include "admin/advice.h"
#include "admin/metrics.h"
#include "io/listener.h"
#include "link/query.h"
#include "admin/status.h"

#define MAX_CLIENTS 16
#define CLIENT_SECONDS 15
#define MAX_REPLY (256 << 20)

struct VhpAdmin {
    VhpOverview *overview;
    VhpPoller *poller;
    VhpListener *listener;
    GPtrArray *clients;
};

typedef struct Client {
    VhpAdmin *admin;
    VhpChannel *channel;
    struct ucred peer;
    VhpQuery *query;
} Client;

static void reply_text(Client *client, const char *text)
{
    vhp_channel_send(client->channel, text, strlen(text));
    vhp_channel_send(client->channel, "\n", 1);
    vhp_channel_close_when_sent(client->channel);
}

static void reply(Client *client, JsonObject *owned)
{
    g_autofree char *text = vhp_json_print(owned, false);

    json_object_unref(owned);
    reply_text(client, text);
}

static JsonObject *refusal(const char *message)
{
    g_autofree char *clean = vhp_text_clean(message, SIZE_MAX);
    JsonObject *document = vhp_document_new();

    vhp_json_set_text(document, "error", clean);
    return document;
}

static VhpVm *requested_vm(const Client *client, JsonObject *request,
                           GError **error)
{
    const char *text = vhp_json_text(request, "vm");

    if (!text) {
        g_set_error(error, VHP_ERROR, 0, "the request names no VM");
        return NULL;
    }
    return vhp_fleet_find(client->admin->overview->fleet, text, error);
}

static bool do_status(Client *client, JsonObject *request, GError **error)
{
    const VhpVm *only = NULL;

    if (json_object_has_member(request, "vm") &&
        !(only = requested_vm(client, request, error))) {
        return false;
    }

    g_autoptr(GString) text = vhp_status_print(client->admin->overview, only);

    reply_text(client, text->str);
    return true;
}

static bool do_metrics(Client *client, JsonObject *request, GError **error)
{
    GString *text = vhp_metrics_print(client->admin->overview);
    JsonObject *document = vhp_document_new();

    vhp_json_set_text(document, "text", text->str);
    g_string_free(text, true);
    reply(client, document);
    return true;
}

static bool parse_setting(JsonObject *request, const char *key, uint64_t *value,
                          GError **error)
{
    const char *text = vhp_json_text(request, key);

    if (!json_object_has_member(request, key)) {
        return true;
    }
    if (!text) {
        return vhp_fail(error, "%s must be a string", key);
    }
    if (!g_ascii_strcasecmp(text, "default")) {
        *value = VHP_UNSET;
        return true;
    }
    if (vhp_parse_vm_setting(key, text, value, error)) {
        return true;
    }
    g_prefix_error(error, "%s: ", key);
    return false;
}

static bool do_set(Client *client, JsonObject *request, GError **error)
{
    VhpOverview *overview = client->admin->overview;

    if (!vhp_peer_is_operator(&client->peer)) {
        return vhp_fail(error, "only root and the daemon's user may set");
    }

    VhpVm *vm = requested_vm(client, request, error);

    if (!vm) {
        return false;
    }

    if (vm->report.carrier == VHP_CARRIER_ATTACH &&
        json_object_has_member(request, "merge")) {
        return vhp_fail(error,
                        "KSM cannot be steered from outside the VM's "
                        "process: that takes the launcher or the device");
    }
    if (vm->report.carrier == VHP_CARRIER_DEVICE &&
        (json_object_has_member(request, "merge") ||
         json_object_has_member(request, "page-out") ||
         json_object_has_member(request, "promote"))) {
        return vhp_fail(error,
                        "page-out, merge and promote are properties of this "
                        "VM's device: set them with libvirt or QMP");
    }

    VhpEntry before = *vm->entry;

    if (!parse_setting(request, "weight", &vm->entry->weight, error) ||
        !parse_setting(request, "budget", &vm->entry->budget, error) ||
        !parse_setting(request, "merge", &vm->entry->merge, error) ||
        !parse_setting(request, "page-out", &vm->entry->page_out, error) ||
        !parse_setting(request, "promote", &vm->entry->promote, error) ||
        !vhp_registry_save(overview->fleet->registry, error)) {
        *vm->entry = before;
        return false;
    }
    vhp_vm_configure(vm, overview->fleet->config);
    vhp_round_request(overview->rounds);
    g_message("uid %u changed the settings of VM '%s'", client->peer.uid,
              vm->domain);

    JsonObject *document = vhp_document_new();

    vhp_json_set_text(document, "name", vm->domain);
    vhp_json_set_figure(document, "weight", vhp_vm_weight(vm));
    vhp_json_set_text(document, "weight_source",
                      vhp_source_name(vhp_vm_weight_source(vm)));
    vhp_json_set_figure(document, "budget",
                        MIN(vm->settings.budget, vm->report.own_budget));
    reply(client, document);
    return true;
}

static JsonObject *describe_answer(const VhpOverview *overview, const VhpVm *vm,
                                   const VhpMessage *answer)
{
    JsonObject *document = vhp_status_answer(overview->fleet, vm, answer);
    VhpAdviser adviser = vhp_adviser(overview);

    vhp_advise_on_vm(&adviser, vm, vhp_json_object(document, "vm"));
    return document;
}

static void answered(void *opaque, const VhpVm *vm, const VhpMessage *answer,
                     const char *failure)
{
    Client *client = opaque;

    client->query = NULL;
    reply(client, answer ?
                      describe_answer(client->admin->overview, vm, answer) :
                      refusal(failure));
}

static bool ask(Client *client, JsonObject *request, VhpLinkType type,
                uint64_t frame, GError **error)
{
    VhpVm *vm = requested_vm(client, request, error);

    if (!vm) {
        return false;
    }
    if (json_object_has_member(request, "frame")) {
        frame = vhp_json_figure(request, "frame");
        if (frame == VHP_LINK_NONE) {
            return vhp_fail(error, "frame must be a whole number");
        }
    }
    client->query = vhp_query_ask(vm, type, frame, answered, client);
    return true;
}

static bool do_map(Client *client, JsonObject *request, GError **error)
{
    return ask(client, request, VHP_LINK_MAP_QUERY, 0, error);
}

static bool do_explain(Client *client, JsonObject *request, GError **error)
{
    return ask(client, request, VHP_LINK_EXPLAIN_QUERY, VHP_LINK_NONE, error);
}

static const struct {
    const char *name;
    bool (*run)(Client *client, JsonObject *request, GError **error);
} commands[] = {
    { "status", do_status }, { "metrics", do_metrics }, { "set", do_set },
    { "map", do_map },       { "explain", do_explain },
};

#define SPACE "[ \\t\\r]*+"
#define HEX "[[:xdigit:]]"
#define UNIT                                                                   \
    "(?:(?![dD][89a-fA-F])" HEX "{4}|[dD][89abAB]" HEX                         \
    "{2}\\\\u[dD][c-fC-F]" HEX "{2})"
#define STRING "\"(?:[^\"\\\\\\x00-\\x1f]|\\\\[\"\\\\/bfnrt]|\\\\u" UNIT ")*+\""
#define NUMBER "-?(?:0|[1-9]\\d*+)(?:\\.\\d++)?(?:[eE][-+]?\\d++)?"
#define VALUE "(?1)"
#define MEMBER SPACE STRING SPACE ":" VALUE
#define LIST(item) "(?:" item "(?:," item ")*+|" SPACE ")"

/* JSON-GLib 1.6 leaks on some malformed texts, which a client could repeat. */
static bool is_json(const char *line, size_t size)
{
    static const char grammar[] =
        "\\A(" SPACE "(?>true|false|null|" NUMBER "|" STRING
        "|\\[" LIST(VALUE) "\\]|\\{" LIST(MEMBER) "\\})" SPACE ")\\z";
    g_autofree char *text = g_strndup(line, size);

    return strlen(text) == size &&
           g_regex_match_simple(grammar, text, G_REGEX_RAW, 0);
}

static bool handle(Client *client, const char *line, size_t size,
                   GError **error)
{
    if (size >= VHP_ADMIN_MAX_REQUEST) {
        return vhp_fail(error, "the request is longer than %d bytes",
                        VHP_ADMIN_MAX_REQUEST);
    }
    if (!is_json(line, size)) {
        return vhp_fail(error, "the request is not a JSON object");
    }

    g_autoptr(JsonObject) request = vhp_document_parse(line, size, error);

    if (!request) {
        g_prefix_error(error, "the request is ");
        return false;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (!g_strcmp0(vhp_json_text(request, "command"), commands[i].name)) {
            return commands[i].run(client, request, error);
        }
    }
    return vhp_fail(error, "unknown command");
}

static size_t consume(void *owner, const uint8_t *data, size_t size)
{
    Client *client = owner;
    const uint8_t *end = memchr(data, '\n', size);
    g_autoptr(GError) error = NULL;

    if (!end && size < VHP_ADMIN_MAX_REQUEST) {
        return 0;
    }
    vhp_channel_stop_reading(client->channel);
    if (!handle(client, (const char *)data, end ? (size_t)(end - data) : size,
                &error)) {
        reply(client, refusal(error->message));
    }
    return size;
}

static void client_free(void *data)
{
    Client *client = data;

    g_clear_pointer(&client->query, vhp_query_cancel);
    vhp_channel_free(client->channel);
    g_free(client);
}

static void closed(void *owner, const char *fault)
{
    g_ptr_array_remove_fast(((Client *)owner)->admin->clients, owner);
}

static const VhpChannelOps channel_ops = { consume, closed, MAX_REPLY };

static void accept_client(void *opaque, int fd, const struct ucred *peer)
{
    VhpAdmin *admin = opaque;
    Client *client = g_new0(Client, 1);

    client->admin = admin;
    client->peer = *peer;
    client->channel = vhp_channel_new(admin->poller, fd, &channel_ops, client);
    vhp_channel_set_deadline(client->channel, CLIENT_SECONDS);
    g_ptr_array_add(admin->clients, client);
    if (admin->clients->len > MAX_CLIENTS) {
        reply(client, refusal("the daemon has 16 clients already"));
    }
}

VhpAdmin *vhp_admin_new(VhpOverview *overview, VhpPoller *poller,
                        GError **error)
{
    VhpAdmin *admin = g_new0(VhpAdmin, 1);

    admin->overview = overview;
    admin->poller = poller;
    admin->listener =
        vhp_listener_new(overview->fleet->options.runtime_dir, VHP_ADMIN_SOCKET,
                         accept_client, admin, error);
    if (!admin->listener) {
        g_free(admin);
        return NULL;
    }
    admin->clients = g_ptr_array_new_with_free_func(client_free);
    return admin;
}

void vhp_admin_free(VhpAdmin *admin)
{
    vhp_listener_free(admin->listener);
    g_ptr_array_unref(admin->clients);
    g_free(admin);
}
