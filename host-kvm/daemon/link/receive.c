/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "link/receive.h"

#include "core/watcher.h"
#include "io/log.h"
#include "link/query.h"

/* No address in a process, and no frame in a guest, lies beyond these. */
#define MAX_ADDRESS (UINT64_C(1) << 57)
#define MAX_FRAME (UINT64_C(1) << (63 - VHP_FRAME_SHIFT))

static char *format_uuid(const uint8_t uuid[16])
{
    g_autoptr(GString) text = g_string_new(NULL);
    uint8_t any = 0;

    for (int i = 0; i < 16; i++) {
        bool dash = i == 4 || i == 6 || i == 8 || i == 10;

        g_string_append_printf(text, "%s%02x", dash ? "-" : "", uuid[i]);
        any |= uuid[i];
    }
    return any ? g_strdup(text->str) : NULL;
}

/* The handlers return the peer's fault, or NULL. */
static const char *handle_hello(const VhpFleet *fleet, VhpVm *vm,
                                const VhpMessage *message)
{
    VhpLinkHello hello;

    if (message->header.type != VHP_LINK_HELLO) {
        return "it did not start with a hello";
    }
    vhp_message_fixed(message, &hello);
    if (hello.magic != VHP_LINK_MAGIC || !hello.version) {
        return "it does not speak the link protocol";
    }
    if (hello.frame_shift != VHP_FRAME_SHIFT) {
        return "its huge pages are not of 2 MiB";
    }
    if (hello.pid) {
        if (!vhp_peer_is_operator(&vm->peer) || hello.pid > INT_MAX) {
            return "only root and the daemon's user may speak for another "
                   "process";
        }
        vm->peer.pid = (pid_t)hello.pid;
    }
    vm->name = vhp_text_clean(hello.name, sizeof(hello.name));
    vm->uuid = format_uuid(hello.uuid);
    vm->release = *hello.release ?
                      vhp_text_clean(hello.release, sizeof(hello.release)) :
                      NULL;
    vm->cgroup = vhp_process_cgroup(fleet->options.root, vm->peer.pid);
    vm->start_time = vhp_process_start_time(fleet->options.root, vm->peer.pid);
    /* A socket can outlive its process, and would then match no cgroup. */
    if (vhp_peer_is_one_vm(&vm->peer) &&
        !vhp_peer_is_alive(&vm->peer, vhp_channel_fd(vm->channel))) {
        return "the process that opened it has ended";
    }

    VhpLinkWelcome welcome = { .magic = VHP_LINK_MAGIC,
                               .version = VHP_LINK_VERSION,
                               .lease_seconds = fleet->config->lease_seconds };

    vhp_vm_send(vm, VHP_LINK_WELCOME, &welcome, NULL, 0);
    vhp_channel_set_deadline(vm->channel, 0);
    return NULL;
}

static const char *handle_report(VhpRounds *rounds, VhpVm *vm,
                                 const VhpMessage *message)
{
    uint64_t seen = 0;

    vhp_message_fixed(message, &vm->report);
    for (guint i = 0; i < vm->nodes->len; i++) {
        VhpVmNode *node = VHP_VM_NODE(vm, i);

        node->report = (VhpLinkNodeReport){ .node = node->report.node };
        node->reported = false;
    }
    for (size_t i = 0; i < message->header.nr_items; i++) {
        uint64_t frames = MIN(vm->report.frames, VHP_MAX_FRAMES);
        VhpLinkNodeReport item;

        vhp_message_item(message, i, &item);
        if (item.node >= VHP_LINK_MAX_NODES || seen & VHP_NODE_BIT(item.node)) {
            return "it reported a node twice, or one beyond 63";
        }
        seen |= VHP_NODE_BIT(item.node);
        item.held = MIN(item.held, frames);
        item.demand = MIN(item.demand, frames);
        item.active = MIN(item.active, item.demand);
        item.held_idle = MIN(item.held_idle, item.held);

        VhpVmNode *node = vhp_vm_ensure_node(vm, item.node);

        node->report = item;
        node->reported = true;
    }
    if (!vm->entry) {
        vhp_fleet_add(rounds->fleet, vm);
        vhp_watcher_add(rounds->fleet, vm);
    }
    vhp_round_request(rounds);
    return NULL;
}

static int compare_windows(const void *a, const void *b)
{
    const VhpLinkWindow *left = a;
    const VhpLinkWindow *right = b;

    return (left->first > right->first) - (left->first < right->first);
}

static const char *handle_layout(VhpVm *vm, const VhpMessage *message)
{
    size_t count = message->header.nr_items;
    g_autoptr(GArray) windows =
        g_array_new(false, false, sizeof(VhpLinkWindow));
    uint64_t end = 0;

    if (count > VHP_LINK_MAX_WINDOWS) {
        return "its layout has too many windows";
    }
    g_array_set_size(windows, count);
    for (size_t i = 0; i < count; i++) {
        vhp_message_item(message, i, &g_array_index(windows, VhpLinkWindow, i));
    }
    g_array_sort(windows, compare_windows);
    for (size_t i = 0; i < count; i++) {
        const VhpLinkWindow *window = &g_array_index(windows, VhpLinkWindow, i);

        if (window->first < end || window->first > MAX_FRAME ||
            window->count > VHP_MAX_FRAMES || window->address > MAX_ADDRESS) {
            return "its windows overlap or overflow";
        }
        end = window->first + window->count;
    }
    g_array_unref(vm->windows);
    vm->windows = g_steal_pointer(&windows);
    vm->layout_serial++;
    g_clear_pointer(&vm->heat, g_free);
    return NULL;
}

const char *vhp_receive(VhpRounds *rounds, VhpVm *vm, const VhpMessage *message)
{
    if (!vm->name) {
        return handle_hello(rounds->fleet, vm, message);
    }
    /* The link stays open, or the device would come back every second. */
    if (!vm->too_old && vhp_message_is_too_old(message)) {
        vhp_log_peer("ignoring VM '%s' (pid %d), whose device is older than "
                     "0.2.0: upgrade its QEMU, then restart or migrate it",
                     vm->name, vm->peer.pid);
        vm->too_old = true;
    }
    if (vm->too_old) {
        return NULL;
    }
    switch (message->header.type) {
    case VHP_LINK_HELLO:
        return "it sent a second hello";
    case VHP_LINK_REPORT:
        return handle_report(rounds, vm, message);
    case VHP_LINK_LAYOUT:
        return handle_layout(vm, message);
    case VHP_LINK_MAP:
    case VHP_LINK_EXPLANATION:
        return vhp_query_answered(vm, message);
    default:
        return NULL;
    }
}
