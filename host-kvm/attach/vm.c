/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "vm.h"

#include <unistd.h>

#include "daemon-socket.h"
#include "endpoint.h"
#include "guest-ram.h"
#include "kernel.h"
#include "lib/arith.h"
#include "lib/guest-ram.h"
#include "lib/procfs.h"
#include "lib/share.h"
#include "processes.h"

/* Reading smaps walks all page tables, so read it at most this often. */
#define INSPECT_INTERVAL_MS 5000

struct VhpAttachedVm {
    pid_t pid;
    int mark_fd;
    VhpOutsideKernel outside;
    VhpQemuArgs *args;
    VhpLayout *layout;
    uint64_t virtual_bytes; /* of the process, when the layout was read */
    uint64_t maps_digest; /* at the last inspection */
    uint64_t pinned_bytes;
    uint64_t locked_bytes; /* VFIO counts the memory that it pins here. */
    int64_t inspected_ms;
    bool inspection_waits; /* for that interval to end */
    VhpDaemonSocket daemon;
    VhpRound round;
};

static bool check_is_free_vm(VhpAttachedVm *vm, GError **error)
{
    pid_t pid = vm->pid;
    g_autofree char *maps = vhp_procfs_read("/", error, "proc/%d/maps", pid);
    const char *carrier;

    if (!maps) {
        return false;
    }
    if (!vhp_mappings_use_kvm(maps) && !vhp_mappings_look_like_qemu(maps)) {
        return vhp_fail(error, "it neither runs a KVM guest nor is a QEMU");
    }
    vm->maps_digest = vhp_mappings_digest(maps);
    carrier = vhp_process_carrier("/", pid, maps, NULL);
    return !carrier || vhp_fail(error, "it has the %s", carrier);
}

VhpAttachedVm *vhp_attached_vm_new(pid_t pid, const char *runtime_dir,
                                   GError **error)
{
    VhpAttachedVm *vm = g_new0(VhpAttachedVm, 1);

    vm->pid = pid;
    vm->mark_fd = -1;
    if (!vhp_outside_kernel_open(&vm->outside, pid, error) ||
        !check_is_free_vm(vm, error) ||
        (vhp_process_is_attached("/", pid) &&
         !vhp_fail(error, "it is attached already")) ||
        !vhp_endpoint(runtime_dir, VHP_VM_SOCKET, &vm->daemon.stream.address,
                      error)) {
        vhp_attached_vm_free(vm);
        return NULL;
    }
    vm->mark_fd = vhp_process_mark_attached(pid);
    return vm;
}

void vhp_attached_vm_free(VhpAttachedVm *vm)
{
    vhp_outside_kernel_close(&vm->outside);
    vhp_layout_unref(vm->layout);
    g_clear_pointer(&vm->args, vhp_qemu_args_free);
    g_free(vm->daemon.name);
    if (vm->mark_fd >= 0) {
        close(vm->mark_fd);
    }
    g_free(vm);
}

static void read_identity(VhpAttachedVm *vm)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d", vm->pid);
    g_autofree char *path = g_build_filename(folder, "cmdline", NULL);
    g_autofree char *cmdline = NULL;
    gsize size = 0;

    g_file_get_contents(path, &cmdline, &size, NULL);
    vm->args = vhp_qemu_args_new(cmdline ?: "", size, folder);
    vm->daemon.name = vhp_qemu_name(vm->args);
    vhp_qemu_uuid(vm->args, vm->daemon.uuid);
    vm->daemon.pid = vm->pid;
    vm->daemon.frame_shift = VHP_FRAME_SHIFT;
    vm->daemon.own_settings = (VhpSettings){
        .budget = VHP_LINK_NONE,
        .weight = VHP_DEFAULT_WEIGHT,
        .promote = true,
    };
}

static uint64_t bytes_in(const char *status, const char *key)
{
    uint64_t kib = 0;

    vhp_procfs_field(status, key, &kib);
    return kib << 10;
}

static bool ram_may_have_changed(const VhpAttachedVm *vm, uint64_t now_bytes)
{
    return !vm->layout || vhp_guest_ram_forbids_thp(vm->layout) ||
           vhp_max(now_bytes, vm->virtual_bytes) -
                   vhp_min(now_bytes, vm->virtual_bytes) >=
               VHP_MIN_RAM_BYTES;
}

static bool renew_layout(VhpAttachedVm *vm)
{
    VhpLayout *layout = vhp_guest_ram_read(vm->pid, vm->args, vm->layout);

    if (!layout || (vm->layout && vhp_layout_equal(vm->layout, layout))) {
        vhp_layout_unref(layout);
        return layout;
    }
    vhp_layout_unref(vm->layout);
    vm->outside.layout = vm->layout = layout;
    vm->round.layout = vhp_layout_ref(layout);
    return true;
}

/* Follows hot-plugs. Returns false if the VM is no longer ours to manage. */
static bool inspect(VhpAttachedVm *vm, GError **error)
{
    g_autofree char *status =
        vhp_procfs_read("/", NULL, "proc/%d/status", vm->pid);
    uint64_t now_bytes = bytes_in(status, "VmSize:");
    uint64_t digest_before = vm->maps_digest;
    bool changed = ram_may_have_changed(vm, now_bytes);
    bool too_soon =
        vm->layout && vhp_now_ms() < vm->inspected_ms + INSPECT_INTERVAL_MS;

    vm->pinned_bytes = bytes_in(status, "VmPin:");
    vm->locked_bytes = bytes_in(status, "VmLck:");
    vm->inspection_waits = changed && too_soon;
    if (too_soon) {
        return true;
    }
    vm->inspected_ms = vhp_now_ms();
    if (!check_is_free_vm(vm, error)) {
        return false;
    }
    /* One backend may have replaced another of the same size. */
    if (!changed && vm->maps_digest == digest_before) {
        return true;
    }
    vm->virtual_bytes = now_bytes;
    return renew_layout(vm) || vhp_fail(error, "it has ended");
}

/*
 * We can split a huge page, but cannot free it for another VM. So the VM gives
 * pages up only to keep a budget, and tells the daemon not to ask for more.
 */
static bool may_split(const VhpGrant *grant)
{
    bool has_budget = false;

    for (unsigned node = 0; node < VHP_LINK_MAX_NODES; node++) {
        has_budget |= grant->budgets[node] != VHP_LINK_NONE;
    }
    return has_budget && !(grant->terms.flags & VHP_GRANT_F_HAND_OVER);
}

static void run_round(VhpAttachedVm *vm, VhpEngine *engine)
{
    VhpRound *round = &vm->round;
    VhpLinkReport *report = &round->status.report;

    round->inputs.settings.merge = VHP_MERGE_ALL;
    round->inputs.conditions = (VhpConditions){
        .kvm_huge = VHP_LINK_NONE,
        .running = true,
        .incoming = vhp_guest_ram_forbids_thp(vm->layout),
        .ram_has_history = true,
        .discards_unseen = true,
        .pinned = vm->pinned_bytes >= VHP_MIN_RAM_BYTES,
        .locked = vm->locked_bytes >= VHP_MIN_RAM_BYTES,
        .must_not_demote = !may_split(&round->inputs.grant),
    };
    vhp_engine_round(engine, vhp_now_ms(), round);
    vhp_layout_unref(g_steal_pointer(&round->retired_layout));

    report->carrier = VHP_CARRIER_ATTACH;
    g_strlcpy(report->merge_reason,
              "attach cannot steer KSM or hand huge pages over; merged pages "
              "stay merged",
              sizeof(report->merge_reason));
}

/* Waits until a round is due. Returns false if the VM has ended instead. */
static bool wait_for_round(VhpAttachedVm *vm, VhpEngine *engine)
{
    int64_t inspect_ms = vm->inspection_waits ?
                             vm->inspected_ms + INSPECT_INTERVAL_MS :
                             INT64_MAX;
    VhpRound *round = &vm->round;

    do {
        int64_t until_ms = MIN(vhp_round_due_ms(round), inspect_ms);
        struct pollfd watches[] = {
            vhp_daemon_socket_prepare(&vm->daemon, round, vm->layout,
                                      &until_ms),
            { .fd = vm->outside.pidfd, .events = POLLIN },
        };

        poll(watches, G_N_ELEMENTS(watches),
             (int)CLAMP(until_ms - vhp_now_ms(), 0, INT_MAX));
        if (watches[1].revents) {
            return false;
        }
        vhp_daemon_socket_serve(&vm->daemon, round, &watches[0]);
        if (vhp_now_ms() >= inspect_ms) {
            round->has_news = true;
            inspect_ms = INT64_MAX;
        }
    } while (vhp_now_ms() < vhp_round_due_ms(round) ||
             !vhp_engine_has_work(engine, vhp_now_ms(), round));
    return true;
}

/* Nothing keeps a balloon out, and its discards show only in the next scan. */
static bool claim(void *unused, void *host, size_t size)
{
    return true;
}

static void release(void *unused)
{
}

static void drain_discards(void *unused, VhpDiscardFunc *func, void *data)
{
}

static bool should_stop(void *unused)
{
    return false;
}

void *vhp_attached_vm_run(void *opaque)
{
    VhpHooks hooks = {
        claim, release, drain_discards, should_stop, NULL, NULL
    };
    VhpAttachedVm *vm = opaque;
    VhpEngine *engine = vhp_engine_new(vm->outside.kernel, &hooks);
    g_autoptr(GError) error = NULL;

    read_identity(vm);
    vm->round.inputs.settings = vm->daemon.own_settings;
    vhp_grant_init(&vm->round.inputs.grant);
    vhp_daemon_socket_init(&vm->daemon);
    g_printerr("attached to pid %d (%s)\n", vm->pid,
               vm->daemon.name ?: "no name");
    while (inspect(vm, &error)) {
        run_round(vm, engine);
        if (!wait_for_round(vm, engine)) {
            break;
        }
    }
    g_printerr("leaving pid %d: %s\n", vm->pid,
               error ? error->message : "it has ended");

    vhp_layout_unref(vhp_engine_free(engine));
    vhp_queue_clear(&vm->round.from_daemon);
    vhp_queue_clear(&vm->round.to_daemon);
    vhp_daemon_socket_clear(&vm->daemon);
    vhp_attached_vm_free(vm);
    return NULL;
}
