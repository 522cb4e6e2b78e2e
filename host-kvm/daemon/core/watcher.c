/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "core/watcher.h"

#include <fcntl.h>
#include <unistd.h>

static void close_file(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

/* The files stay open, since opening one costs twice as much as reading it. */
static char *read_file(void *opaque, const char *folder, const char *name)
{
    VhpFleet *fleet = opaque;
    g_autofree char *key = g_strconcat(folder, "/", name, NULL);
    void *fd;

    if (!g_hash_table_lookup_extended(fleet->watched_files, key, NULL, &fd)) {
        g_autofree char *path =
            g_build_filename(fleet->options.root, key, NULL);

        fd = GINT_TO_POINTER(open(path, O_RDONLY | O_CLOEXEC));
        if (GPOINTER_TO_INT(fd) < 0) {
            return NULL;
        }
        g_hash_table_insert(fleet->watched_files, g_steal_pointer(&key), fd);
    }
    return vhp_procfs_reread(GPOINTER_TO_INT(fd));
}

static VhpSigns read_signs(VhpFleet *fleet, const VhpVm *vm, uint64_t host)
{
    g_autofree char *process = g_strdup_printf("proc/%d", vm->peer.pid);

    return (VhpSigns){ host,
                       vhp_signs_read_resident(read_file, fleet, process) };
}

static gboolean on_tick(void *opaque)
{
    VhpFleet *fleet = opaque;
    uint64_t host = vhp_signs_read_host(read_file, fleet);
    bool any = false;

    for (guint i = 0; i < fleet->vms->len; i++) {
        VhpVm *vm = fleet->vms->pdata[i];

        any |= vm->watched;
        if (vm->watched && !vhp_channel_is_backlogged(vm->channel) &&
            vhp_signs_have_changed(&vm->signs, read_signs(fleet, vm, host))) {
            vhp_vm_send(vm, VHP_LINK_CHANGE, NULL, NULL, 0);
        }
    }
    if (!any) {
        fleet->watcher_source = 0;
    }
    return any;
}

void vhp_watcher_add(VhpFleet *fleet, VhpVm *vm)
{
    if (!fleet->watched_files) {
        fleet->watched_files =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_file);
    }
    /* An engine that names no release scans by itself. */
    vm->watched =
        vm->release && vhp_signs_are_known(read_signs(
                           fleet, vm, vhp_signs_read_host(read_file, fleet)));
    if (vm->watched && !fleet->watcher_source) {
        fleet->watcher_source =
            g_timeout_add(VHP_SIGNS_INTERVAL_MS, on_tick, fleet);
    }
}

void vhp_watcher_close_files(VhpFleet *fleet)
{
    /* The next tick opens again the files that are still needed. */
    if (fleet->watched_files) {
        g_hash_table_remove_all(fleet->watched_files);
    }
}

void vhp_watcher_stop(VhpFleet *fleet)
{
    g_clear_pointer(&fleet->watched_files, g_hash_table_unref);
    g_clear_handle_id(&fleet->watcher_source, g_source_remove);
}
