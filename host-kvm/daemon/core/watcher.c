/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "core/watcher.h"

static char *read_file(void *fleet, const char *folder, const char *name)
{
    return vhp_procfs_read(((VhpFleet *)fleet)->options.root, NULL, "%s/%s",
                           folder, name);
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
    /* An engine that names no release scans by itself. */
    vm->watched =
        vm->release && vhp_signs_are_known(read_signs(
                           fleet, vm, vhp_signs_read_host(read_file, fleet)));
    if (vm->watched && !fleet->watcher_source) {
        fleet->watcher_source =
            g_timeout_add(VHP_SIGNS_INTERVAL_MS, on_tick, fleet);
    }
}

void vhp_watcher_stop(VhpFleet *fleet)
{
    g_clear_handle_id(&fleet->watcher_source, g_source_remove);
}
