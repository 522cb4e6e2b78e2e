/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/watcher.h"

static bool lock_runtime_dir(VhpDaemon *daemon, GError **error)
{
    const char *dir = daemon->fleet.options.runtime_dir;
    g_autofree char *path = g_build_filename(dir, "lock", NULL);

    if (g_mkdir_with_parents(dir, 0755) == 0) {
        daemon->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    }
    if (daemon->lock_fd < 0) {
        return vhp_fail(error, "cannot use the runtime directory %s: %s", dir,
                        g_strerror(errno));
    }
    return flock(daemon->lock_fd, LOCK_EX | LOCK_NB) == 0 ||
           vhp_fail(error, "another virtio-hugepaged is using %s", dir);
}

static void wake_observer(void *observer)
{
    vhp_observer_wake(observer);
}

static void log_warnings(const VhpConfig *config)
{
    for (guint i = 0; i < config->warnings->len; i++) {
        g_warning("%s", (char *)config->warnings->pdata[i]);
    }
}

static bool start(VhpDaemon *daemon, GError **error)
{
    VhpFleet *fleet = &daemon->fleet;
    VhpOverview *parts = &daemon->parts;
    const VhpOptions *options = &fleet->options;
    g_autoptr(GError) unknown = NULL;

    fleet->config = vhp_config_load(options->config_path, error);
    if (!fleet->config || !lock_runtime_dir(daemon, error)) {
        return false;
    }
    log_warnings(fleet->config);
    if (!vhp_host_memory(options->root, &fleet->memory, &unknown)) {
        g_warning("the host's free memory is unknown: %s", unknown->message);
    }
    fleet->registry = vhp_registry_new(options->root, options->runtime_dir,
                                       fleet->config->reconnect_seconds);

    parts->fleet = daemon->rounds.fleet = fleet;
    parts->rounds = &daemon->rounds;
    parts->compactor = daemon->rounds.compactor = vhp_compactor_new(fleet);
    parts->observer = vhp_observer_new(&daemon->rounds);
    daemon->rounds.after_each = wake_observer;
    daemon->rounds.opaque = parts->observer;

    daemon->exporter = vhp_exporter_new(parts);
    daemon->poller = vhp_poller_new(error);
    if (!daemon->poller) {
        return false;
    }
    parts->link_server =
        vhp_link_server_new(&daemon->rounds, daemon->poller, error);
    if (!parts->link_server ||
        !vhp_exporter_configure(daemon->exporter, fleet->config, error)) {
        return false;
    }
    daemon->admin = vhp_admin_new(parts, daemon->poller, error);
    return daemon->admin;
}

VhpDaemon *vhp_daemon_new(const VhpOptions *options, GError **error)
{
    VhpDaemon *daemon = g_new0(VhpDaemon, 1);

    daemon->fleet.options = *options;
    daemon->fleet.vms = g_ptr_array_new();
    daemon->lock_fd = -1;
    if (!start(daemon, error)) {
        vhp_daemon_free(daemon);
        return NULL;
    }
    vhp_round_request(&daemon->rounds);
    return daemon;
}

void vhp_daemon_free(VhpDaemon *daemon)
{
    VhpOverview *parts = &daemon->parts;

    /* The registry goes before the VMs, so that it still lists them. */
    g_clear_pointer(&daemon->fleet.registry, vhp_registry_free);
    g_clear_pointer(&daemon->admin, vhp_admin_free);
    g_clear_pointer(&daemon->exporter, vhp_exporter_free);
    g_clear_pointer(&parts->compactor, vhp_compactor_free);
    g_clear_pointer(&parts->observer, vhp_observer_free);
    g_clear_pointer(&parts->link_server, vhp_link_server_free);
    g_ptr_array_unref(daemon->fleet.vms);
    vhp_watcher_stop(&daemon->fleet);
    vhp_rounds_stop(&daemon->rounds);
    g_clear_pointer(&daemon->poller, vhp_poller_free);
    g_clear_pointer(&daemon->fleet.config, vhp_config_free);
    if (daemon->lock_fd >= 0) {
        close(daemon->lock_fd);
    }
    g_free(parts->reload_error);
    g_free(daemon);
}

bool vhp_daemon_reload(VhpDaemon *daemon, GError **error)
{
    VhpFleet *fleet = &daemon->fleet;
    GError *cause = NULL;
    g_autoptr(VhpConfig) config =
        vhp_config_load(fleet->options.config_path, &cause);

    g_clear_pointer(&daemon->parts.reload_error, g_free);
    if (!config || !vhp_exporter_configure(daemon->exporter, config, &cause)) {
        daemon->parts.reload_error = vhp_text_clean(cause->message, SIZE_MAX);
        g_propagate_error(error, cause);
        return false;
    }
    vhp_config_free(fleet->config);
    fleet->config = g_steal_pointer(&config);
    log_warnings(fleet->config);
    for (guint i = 0; i < fleet->vms->len; i++) {
        vhp_vm_configure(fleet->vms->pdata[i], fleet->config);
    }
    vhp_observer_reconsider(daemon->parts.observer);
    vhp_round_request(&daemon->rounds);
    return true;
}
