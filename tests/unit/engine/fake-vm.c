/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "fake-vm.h"

#include <string.h>

#include "virtio_hugepage.h"

#define NS_PER_MS 1000000

VhpBackend fake_backend(size_t first, size_t count)
{
    return (VhpBackend){
        .owner = fake_address(first),
        .host = fake_address(first),
        .size = count * FAKE_FRAME_SIZE,
        .merge_allowed = true,
        .starts_mergeable = true,
    };
}

void fake_vm_plug(FakeVm *vm, VhpBackend backend, uint64_t number)
{
    if (!vm->round.layout) {
        vm->round.layout = vhp_layout_new(FAKE_FRAME_SHIFT, NULL);
    }
    vhp_layout_add_backend(vm->round.layout, &backend);
    vhp_layout_add_range(vm->round.layout, number * FAKE_FRAME_SIZE,
                         backend.size, backend.host);
}

FakeVm *fake_vm_new_bare(size_t nr_frames)
{
    FakeVm *vm = g_new0(FakeVm, 1);
    VhpHooks hooks = fake_kernel_hooks(&vm->host);

    fake_kernel_init(&vm->host, nr_frames);
    vm->engine = vhp_engine_new(&vm->host.kernel, &hooks);
    vm->told = g_malloc0(2 * nr_frames);
    vm->round.driver_room = 32;
    vm->round.inputs = (VhpInputs){
        .settings = { .budget = VHP_LINK_NONE, .weight = 100, .promote = true },
        .conditions = { .kvm_huge = VHP_LINK_NONE, .running = true },
    };
    vhp_grant_init(&vm->round.inputs.grant);
    return vm;
}

FakeVm *fake_vm_new(size_t nr_frames)
{
    FakeVm *vm = fake_vm_new_bare(nr_frames);

    for (size_t i = 0; i < nr_frames; i++) {
        vm->host.frames[i].mergeable = true;
    }
    fake_vm_plug(vm, fake_backend(0, nr_frames), 0);
    return vm;
}

void fake_vm_stop(FakeVm *vm)
{
    vhp_layout_unref(vhp_engine_free(g_steal_pointer(&vm->engine)));
    g_assert_cmpuint(vm->host.scratch_pages, ==, 0);
}

void fake_vm_free(FakeVm *vm)
{
    if (vm->engine) {
        fake_vm_stop(vm);
    }
    vhp_queue_clear(&vm->round.to_daemon);
    fake_kernel_clear(&vm->host);
    g_free(vm->told);
    g_free(vm);
}

void fake_vm_load_driver(FakeVm *vm, unsigned frame_shift)
{
    VhpSession *session = &vm->round.inputs.session;

    *session = (VhpSession){
        .epoch = session->epoch + 1,
        .frame_shift = frame_shift,
        .active = frame_shift == FAKE_FRAME_SHIFT,
        .heat = true,
    };
}

void fake_vm_report(FakeVm *vm, uint64_t first, uint32_t count, uint8_t state,
                    uint8_t heat)
{
    struct virtio_hugepage_msg msg = {
        .header = { .type = GUINT16_TO_LE(VIRTIO_HUGEPAGE_MSG_MAP),
                    .nr_runs = GUINT32_TO_LE(1) },
        .runs = { { .first = GUINT64_TO_LE(first),
                    .count = GUINT32_TO_LE(count),
                    .state = state,
                    .heat = heat } },
    };

    if (!vm->round.inputs.session.active) {
        fake_vm_load_driver(vm, FAKE_FRAME_SHIFT);
    }
    g_queue_push_tail(&vm->round.from_driver, g_bytes_new(&msg, sizeof(msg)));
}

static void read_host_map(void *message, void *opaque)
{
    const struct virtio_hugepage_header *header =
        g_bytes_get_data(message, NULL);
    const struct virtio_hugepage_run *runs = (const void *)(header + 1);
    FakeVm *vm = opaque;

    vm->nr_host_maps++;
    vm->flags = GUINT16_FROM_LE(header->flags);
    if (vm->flags & VIRTIO_HUGEPAGE_MAP_F_RESET) {
        memset(vm->told, VHP_HOST_UNBACKED, 2 * vm->host.nr_frames);
    }
    for (uint32_t i = 0; i < GUINT32_FROM_LE(header->nr_runs); i++) {
        memset(vm->told + GUINT64_FROM_LE(runs[i].first), runs[i].state,
               GUINT32_FROM_LE(runs[i].count));
    }
}

static void run_round(FakeVm *vm)
{
    VhpRound *round = &vm->round;

    vm->nr_rounds++;
    vhp_engine_round(vm->engine, vm->host.now_ns / NS_PER_MS, round);
    g_assert_null(vm->host.claimed);
    g_assert_cmpuint(round->to_driver.length, <=, round->driver_room);
    g_assert_cmpint(round->earliest_ms, <=, round->latest_ms);

    vhp_layout_unref(g_steal_pointer(&round->retired_layout));
    g_queue_foreach(&round->to_driver, read_host_map, vm);
    vhp_queue_clear(&round->to_driver);
}

void fake_vm_wait(FakeVm *vm, unsigned seconds)
{
    int64_t end_ms = vm->host.now_ns / NS_PER_MS + seconds * INT64_C(1000);
    VhpRound *round = &vm->round;

    while (round->latest_ms <= end_ms) {
        vm->host.now_ns = MAX(vm->host.now_ns, round->latest_ms * NS_PER_MS);
        vm->nr_wakeups++;
        if (vhp_engine_has_work(vm->engine, vm->host.now_ns / NS_PER_MS,
                                round)) {
            run_round(vm);
        }
    }
    vm->host.now_ns = MAX(vm->host.now_ns, end_ms * NS_PER_MS);
}

void fake_vm_run(FakeVm *vm, unsigned seconds)
{
    run_round(vm);
    if (seconds) {
        fake_vm_wait(vm, seconds);
    }
}
