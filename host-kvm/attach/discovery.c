/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "discovery.h"

#include <linux/netlink.h>
#include <poll.h>
#include <string.h>

#include "lib/procfs.h"
#include "mappings.h"
#include "processes.h"
#include "stream.h"

/*
 * KVM announces a new VM before that has vCPUs or RAM. So searches follow an
 * announcement at doubling intervals, and the longest is the safety net.
 */
#define MIN_DELAY_MS 500
#define MAX_DELAY_MS 64000
#define KERNEL_UEVENTS 1

void vhp_discovery_init(VhpDiscovery *discovery)
{
    struct sockaddr_nl address = { .nl_family = AF_NETLINK,
                                   .nl_groups = KERNEL_UEVENTS };

    discovery->delay_ms = MIN_DELAY_MS;
    discovery->uevent_fd =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
               NETLINK_KOBJECT_UEVENT);
    if (bind(discovery->uevent_fd, (struct sockaddr *)&address,
             sizeof(address))) {
        g_printerr("cannot listen for new VMs, so finding one may take %d s\n",
                   MAX_DELAY_MS / 1000);
    }
}

static bool runs_kvm_guest(int pid)
{
    g_autofree char *comm = vhp_procfs_read("/", NULL, "proc/%d/comm", pid);
    g_autofree char *maps = vhp_procfs_read("/", NULL, "proc/%d/maps", pid);

    /* With async-teardown, a helper of that name shares QEMU's memory. */
    return comm && maps && !g_str_has_prefix(comm, "cleanup/") &&
           vhp_mappings_use_kvm(maps);
}

GArray *vhp_discovery_search(void)
{
    GArray *pids = vhp_list_pids("/");

    for (guint i = pids->len; i--;) {
        int pid = g_array_index(pids, int, i);

        if (vhp_process_is_attached("/", pid) || !runs_kvm_guest(pid)) {
            g_array_remove_index_fast(pids, i);
        }
    }
    return pids;
}

static bool kvm_has_spoken(int fd)
{
    char event[256] = "";

    return recv(fd, event, sizeof(event) - 1, 0) > 0 &&
           g_str_has_suffix(event, "/misc/kvm");
}

void vhp_discovery_wait(VhpDiscovery *discovery)
{
    struct pollfd watch = { .fd = discovery->uevent_fd, .events = POLLIN };
    int64_t until_ms = vhp_now_ms() + discovery->delay_ms;

    discovery->delay_ms = MIN(2 * discovery->delay_ms, MAX_DELAY_MS);
    for (int64_t now_ms; (now_ms = vhp_now_ms()) < until_ms;) {
        if (poll(&watch, 1, (int)(until_ms - now_ms)) > 0 &&
            kvm_has_spoken(watch.fd)) {
            discovery->delay_ms = MIN_DELAY_MS;
            until_ms = MIN(until_ms, vhp_now_ms() + MIN_DELAY_MS);
        }
    }
}
