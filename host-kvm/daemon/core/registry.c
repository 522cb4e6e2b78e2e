/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "core/registry.h"

#include <errno.h>
#include <signal.h>

#include "config.h"
#include "document.h"
#include "host.h"
#include "io/log.h"
#include "lib/share.h"
#include "virtio_hugepage_link.h"

#define SAVE_DELAY_MS 100

struct VhpRegistry {
    const char *root;
    char *path;
    GHashTable *entries; /* by a digest of the VM's identity */
    unsigned awaited;
    guint wait_source;
    guint save_source;
};

static bool is_alive(const VhpRegistry *registry, const VhpEntry *entry)
{
    return (!entry->pid || kill(entry->pid, 0) == 0 || errno == EPERM) &&
           vhp_process_start_time(registry->root, entry->pid) ==
               entry->start_time;
}

static void entry_free(void *data)
{
    VhpEntry *entry = data;

    g_clear_pointer(&entry->last_nodes, g_array_unref);
    g_free(entry);
}

static gboolean is_stale(void *key, void *value, void *registry)
{
    const VhpEntry *entry = value;
    bool matters = entry->weight != VHP_UNSET || entry->budget != VHP_UNSET ||
                   entry->merge != VHP_UNSET || entry->promote != VHP_UNSET ||
                   entry->page_out != VHP_UNSET || entry->last_nodes;

    return !entry->links && !entry->awaited &&
           !(matters && is_alive(registry, entry));
}

static void describe_override(JsonObject *object, const char *key,
                              uint64_t value)
{
    if (value != VHP_UNSET) {
        vhp_json_set_figure(object, key, value);
    }
}

static void describe_entry(void *key, void *value, void *array)
{
    const VhpEntry *entry = value;
    JsonObject *object = vhp_json_append(array);

    vhp_json_set_text(object, "key", key);
    vhp_json_set_figure(object, "pid", entry->pid);
    vhp_json_set_figure(object, "start_time", entry->start_time);
    json_object_set_boolean_member(object, "connected",
                                   entry->links || entry->awaited);
    describe_override(object, "weight", entry->weight);
    describe_override(object, "budget", entry->budget);
    describe_override(object, "merge", entry->merge);
    describe_override(object, "page_out", entry->page_out);
    describe_override(object, "promote", entry->promote);
}

bool vhp_registry_save(VhpRegistry *registry, GError **error)
{
    g_autoptr(JsonObject) document = vhp_document_new();

    g_clear_handle_id(&registry->save_source, g_source_remove);
    g_hash_table_foreach_remove(registry->entries, is_stale, registry);
    g_hash_table_foreach(registry->entries, describe_entry,
                         vhp_json_add_array(document, "vms"));

    g_autofree char *text = vhp_json_print(document, false);

    return g_file_set_contents_full(
        registry->path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, error);
}

static gboolean save_now(void *registry)
{
    g_autoptr(GError) error = NULL;

    if (!vhp_registry_save(registry, &error)) {
        vhp_log_peer("cannot save the state: %s", error->message);
    }
    return G_SOURCE_REMOVE;
}

static void save_soon(VhpRegistry *registry)
{
    if (!registry->save_source) {
        registry->save_source =
            g_timeout_add(SAVE_DELAY_MS, save_now, registry);
    }
}

static void restore_entry(VhpRegistry *registry, JsonObject *object)
{
    const char *key = vhp_json_text(object, "key");
    uint64_t pid = vhp_json_figure(object, "pid");
    uint64_t weight = vhp_json_figure(object, "weight");
    uint64_t merge = vhp_json_figure(object, "merge");
    uint64_t page_out = vhp_json_figure(object, "page_out");
    uint64_t promote = vhp_json_figure(object, "promote");
    VhpEntry entry = {
        .pid = (pid_t)pid,
        .start_time = vhp_json_figure(object, "start_time"),
        .weight = weight && weight <= VHP_MAX_WEIGHT ? weight : VHP_UNSET,
        .budget = json_object_has_member(object, "budget") ?
                      vhp_json_figure(object, "budget") :
                      VHP_UNSET,
        .merge = merge <= VHP_MERGE_OFF ? merge : VHP_UNSET,
        .page_out = page_out <= VHP_PAGE_OUT_OFF ? page_out : VHP_UNSET,
        .promote = promote <= 1 ? promote : VHP_UNSET,
        .awaited = vhp_json_flag(object, "connected"),
    };

    if (key && pid <= INT_MAX && is_alive(registry, &entry) &&
        !g_hash_table_contains(registry->entries, key)) {
        g_hash_table_insert(registry->entries, g_strdup(key),
                            g_memdup2(&entry, sizeof(entry)));
        registry->awaited += entry.awaited;
    }
}

static void restore(VhpRegistry *registry)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(JsonObject) document = NULL;
    g_autofree char *text = NULL;
    gsize size;

    if (g_file_get_contents(registry->path, &text, &size, &error)) {
        document = vhp_document_parse(text, size, &error);
    }
    if (!document) {
        if (!g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT)) {
            g_warning("ignoring %s: %s", registry->path, error->message);
        }
        return;
    }

    g_autoptr(GPtrArray) objects = vhp_json_objects(document, "vms");

    for (guint i = 0; i < objects->len; i++) {
        restore_entry(registry, objects->pdata[i]);
    }
}

static void stop_awaiting(void *key, void *value, void *unused)
{
    ((VhpEntry *)value)->awaited = false;
}

static gboolean end_wait(void *data)
{
    VhpRegistry *registry = data;

    if (registry->awaited) {
        g_message("going on without %u VMs that have not reconnected",
                  registry->awaited);
        g_hash_table_foreach(registry->entries, stop_awaiting, NULL);
        save_soon(registry);
    }
    registry->awaited = 0;
    registry->wait_source = 0;
    return G_SOURCE_REMOVE;
}

VhpRegistry *vhp_registry_new(const char *root, const char *runtime_dir,
                              unsigned reconnect_seconds)
{
    VhpRegistry *registry = g_new0(VhpRegistry, 1);

    registry->root = root;
    registry->path = g_build_filename(runtime_dir, "state.json", NULL);
    registry->entries =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free);
    restore(registry);
    registry->wait_source =
        g_timeout_add(reconnect_seconds * 1000, end_wait, registry);
    return registry;
}

void vhp_registry_free(VhpRegistry *registry)
{
    if (registry->save_source) {
        save_now(registry);
    }
    g_clear_handle_id(&registry->wait_source, g_source_remove);
    g_hash_table_unref(registry->entries);
    g_free(registry->path);
    g_free(registry);
}

VhpEntry *vhp_registry_join(VhpRegistry *registry, const struct ucred *peer,
                            uint64_t start_time, const char *uuid,
                            const char *name)
{
    /* A new name must not rid a process of its overrides and records. */
    bool by_name = !vhp_peer_is_one_vm(peer);
    g_autofree char *identity =
        g_strdup_printf("%d/%" G_GUINT64_FORMAT "/%s/%s", peer->pid, start_time,
                        by_name && uuid ? uuid : "", by_name ? name : "");
    g_autofree char *key =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);
    VhpEntry *entry = g_hash_table_lookup(registry->entries, key);

    if (!entry) {
        entry = g_new(VhpEntry, 1);
        *entry = (VhpEntry){ .pid = peer->pid,
                             .start_time = start_time,
                             .weight = VHP_UNSET,
                             .budget = VHP_UNSET,
                             .merge = VHP_UNSET,
                             .page_out = VHP_UNSET,
                             .promote = VHP_UNSET };
        g_hash_table_insert(registry->entries, g_steal_pointer(&key), entry);
    }
    registry->awaited -= entry->awaited;
    entry->awaited = false;
    entry->links++;
    save_soon(registry);
    return entry;
}

void vhp_registry_leave(VhpRegistry *registry, VhpEntry *entry)
{
    entry->links--;
    save_soon(registry);
}

unsigned vhp_registry_awaited(const VhpRegistry *registry)
{
    return registry->awaited;
}
