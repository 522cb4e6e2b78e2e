/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "world.h"

#include <time.h>

#include "engine/messages.h"
#include "lib/arith.h"

#define NS_PER_MS 1000000
/* QEMU's own */
#define BASE_MAPPINGS 500
/* As in the device, and in host-kvm/daemon/core/round.c */
#define MAILBOX_DEPTH 32
#define REPORT_INTERVAL_MS 250
#define DAEMON_MIN_DELAY_MS 20
#define DAEMON_MAX_DELAY_MS 250
#define DAEMON_TICK_MS 1000

static int64_t native_cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void vm_free(void *data)
{
    SimVm *vm = data;

    vhp_layout_unref(vhp_engine_free(vm->engine));
    vhp_layout_unref(vm->round.layout);
    vhp_queue_clear(&vm->guest.messages);
    vhp_queue_clear(&vm->round.from_daemon);
    g_bytes_unref(vm->last_report);
    g_bytes_unref(vm->last_grant);
    fake_kernel_clear(&vm->process);
    g_free(vm->guest.frames);
    g_free(vm);
}

SimWorld *sim_world_new(const FakeCosts *costs, uint32_t seed,
                        uint64_t node_gib)
{
    SimWorld *world = g_new0(SimWorld, 1);
    uint64_t frames = node_gib * SIM_FRAMES_PER_GIB;

    world->host.costs = *costs;
    world->host.rand = g_rand_new_with_seed(seed);
    world->max_mappings = 65530;
    for (unsigned i = 0; i < FAKE_NODES; i++) {
        uint64_t bytes = frames * FAKE_FRAME_SIZE;

        world->host.nodes[i] = (FakeNode){ { bytes, bytes }, bytes, frames };
    }
    world->vms = g_ptr_array_new_with_free_func(vm_free);
    /* A host that has been up for a day */
    world->now_ms = 86400000;
    world->daemon_due_ms = INT64_MAX;
    return world;
}

void sim_world_free(SimWorld *world)
{
    g_ptr_array_unref(world->vms);
    g_rand_free(world->host.rand);
    g_free(world);
}

SimVm *sim_add_vm(SimWorld *world, unsigned node, uint64_t gib)
{
    SimVm *vm = g_new0(SimVm, 1);
    size_t frames = gib * SIM_FRAMES_PER_GIB;
    VhpHooks hooks = fake_kernel_hooks(&vm->process);
    VhpBackend ram = { .owner = vm,
                       .host = fake_address(0),
                       .size = frames << FAKE_FRAME_SHIFT,
                       .merge_allowed = true,
                       .starts_mergeable = true };

    fake_kernel_init(&vm->process, frames);
    vm->process.machine = &world->host;
    vm->process.mappings = BASE_MAPPINGS;
    vm->process.host.max_mappings = world->max_mappings;
    vm->guest.frames = g_new0(SimGuestFrame, frames);
    vm->guest.nr_frames = frames;
    for (size_t i = 0; i < frames; i++) {
        vm->guest.frames[i].state = VHP_GUEST_FREE;
        vm->process.frames[i] = (FakeFrame){ .node = node, .mergeable = true };
    }
    vm->sample_at_ms =
        world->now_ms + g_rand_int_range(world->host.rand, 0, SIM_SAMPLE_MS);

    vm->engine = vhp_engine_new(&vm->process.kernel, &hooks);
    vm->round.layout = vhp_layout_new(FAKE_FRAME_SHIFT, NULL);
    vhp_layout_add_backend(vm->round.layout, &ram);
    vhp_layout_add_range(vm->round.layout, 0, ram.size, ram.host);
    vm->round.driver_room = MAILBOX_DEPTH;
    vm->round.latest_ms = vm->round.earliest_ms = vm->sample_at_ms;
    vm->round.inputs = (VhpInputs){
        .settings = { .budget = VHP_LINK_NONE,
                      .weight = VHP_DEFAULT_WEIGHT,
                      .promote = true },
        .conditions = { .kvm_huge = VHP_LINK_NONE, .running = true },
        .session = { .epoch = 1,
                     .frame_shift = FAKE_FRAME_SHIFT,
                     .active = true,
                     .heat = true },
    };
    vhp_grant_init(&vm->round.inputs.grant);
    for (unsigned i = 0; i < FAKE_NODES; i++) {
        vm->nodes[i].report.node = i;
    }
    vm->report.own_budget = VHP_LINK_NONE;
    g_ptr_array_add(world->vms, vm);
    return vm;
}

void sim_allocate(SimVm *vm, size_t frame, bool used)
{
    SimGuestFrame *own = &vm->guest.frames[frame];

    fake_fault_in(&vm->process, frame);
    own->state = VHP_GUEST_HUGE;
    own->used = used;
    own->history = used ? UINT8_MAX : 0;
}

size_t sim_huge_frames(const SimVm *vm)
{
    return fake_count_huge(&vm->process, 0, vm->process.nr_frames);
}

/* KSM goes through so many mergeable frames, and finds each to be a duplicate.
 */
static void run_ksm(SimVm *vm, size_t frames)
{
    FakeKernel *process = &vm->process;

    for (size_t left = process->nr_frames; frames && left; left--) {
        size_t next = vm->ksm_next++ % process->nr_frames;

        frames -=
            process->frames[next].mergeable && process->frames[next].pages;
        fake_merge(process, next, 1);
    }
}

/* Takes @message, and returns whether it differs from *@last. */
static bool is_news(GBytes **last, GBytes *message)
{
    bool differs = !*last || !g_bytes_equal(*last, message);

    g_bytes_unref(*last);
    *last = message;
    return differs;
}

static void send_report(SimWorld *world, SimVm *vm)
{
    const VhpStatus *status = &vm->round.status;
    int64_t delay_ms =
        MIN(DAEMON_MIN_DELAY_MS + world->vms->len, DAEMON_MAX_DELAY_MS);

    vm->has_status = false;
    if (!world->cpu_permille ||
        !is_news(&vm->last_report, vhp_report_message(status))) {
        return;
    }
    vm->report = status->report;
    for (unsigned i = 0; i < FAKE_NODES; i++) {
        vm->nodes[i].report = (VhpLinkNodeReport){ .node = i };
        vm->nodes[i].reported = false;
    }
    for (const VhpLinkNodeReport *item = status->nodes;
         item < status->nodes + status->nr_nodes; item++) {
        vm->nodes[item->node].report = *item;
        vm->nodes[item->node].reported = true;
    }
    vm->report_after_ms = world->now_ms + REPORT_INTERVAL_MS;
    world->daemon_due_ms = MIN(world->daemon_due_ms, world->now_ms + delay_ms);
}

static void run_engine(SimWorld *world, SimVm *vm)
{
    int64_t kernel_ns = vm->process.now_ns, native_ns = native_cpu_ns();
    VhpRound *round = &vm->round;

    while (round->from_driver.length < MAILBOX_DEPTH &&
           vm->guest.messages.length) {
        g_queue_push_tail(&round->from_driver,
                          g_queue_pop_head(&vm->guest.messages));
    }
    vm->kicked = vm->guest.messages.length;
    vhp_engine_round(vm->engine, world->now_ms, round);
    vhp_queue_clear(&round->to_driver);
    vm->has_status = true;
    vm->report_after_ms =
        MAX(vm->report_after_ms,
            world->now_ms + (vm->process.now_ns - kernel_ns) / NS_PER_MS);
    world->engines_cpu_ns += native_cpu_ns() - native_ns;
}

static void send_grant(SimVm *vm, const VhpDivision *division,
                       const VhpVmShare *share)
{
    VhpLinkNodeGrant items[VHP_LINK_MAX_NODES];
    VhpLinkGrant terms = { .flags = VHP_GRANT_F_WATCHING };
    size_t count = vhp_division_grant(division, share, &terms, items);

    if (is_news(&vm->last_grant,
                vhp_message_build(VHP_LINK_GRANT, &terms, items, count))) {
        VhpMessage message = vhp_message_view(vm->last_grant);

        vhp_grant_from_message(&vm->round.inputs.grant, &message);
        vm->budgets_granted += count;
        vm->kicked = true;
    }
}

static void run_daemon(SimWorld *world)
{
    GPtrArray *vms = world->vms;
    int64_t native_ns = native_cpu_ns();
    g_autofree VhpVmShare *shares = g_new(VhpVmShare, vms->len);
    g_autofree VhpClaim **claims = g_new(VhpClaim *, vms->len);
    g_autofree VhpParty **parties = g_new(VhpParty *, vms->len);
    VhpDivision division = {
        .vms = shares,
        .count = vms->len,
        .claims = claims,
        .parties = parties,
        .limit = VHP_UNLIMITED,
        .cpu_permille = world->cpu_permille,
        .tau_percent = VHP_DEFAULT_TAU_PERCENT,
        .now_ms = world->now_ms,
    };
    bool scarce = false;

    for (guint i = 0; i < vms->len; i++) {
        SimVm *vm = vms->pdata[i];

        shares[i] =
            (VhpVmShare){ &vm->report,   vm->round.inputs.settings.weight,
                          VHP_UNLIMITED, &vm->claim,
                          vm->nodes,     FAKE_NODES };
    }
    vhp_division_share(&division);
    for (unsigned i = 0; i < FAKE_NODES; i++) {
        const FakeNode *node = &world->host.nodes[i];
        VhpFreeMemory memory = { node->supply.available / FAKE_FRAME_SIZE *
                                     FAKE_PAGES,
                                 node->free_huge * FAKE_PAGES, 9 };

        vhp_division_ease(&division, i, &world->scarcity[i], &memory);
        scarce |= vhp_node_is_scarce(&world->scarcity[i]);
    }
    for (guint i = 0; i < vms->len; i++) {
        send_grant(vms->pdata[i], &division, &shares[i]);
    }
    world->daemon_due_ms = scarce || division.starved_nodes ?
                               world->now_ms + DAEMON_TICK_MS :
                               INT64_MAX;
    world->daemon_cpu_ns += native_cpu_ns() - native_ns;
}

static int64_t round_due_ms(const SimVm *vm)
{
    return vm->kicked ? vm->round.earliest_ms : vm->round.latest_ms;
}

/* As host-kvm/daemon/core/watcher.c does */
static void watch_vm(SimWorld *world, SimVm *vm)
{
    vm->watch_at_ms = world->now_ms + VHP_SIGNS_INTERVAL_MS;
    if (vm->round.inputs.grant.terms.flags & VHP_GRANT_F_WATCHING &&
        vhp_signs_have_changed(&vm->signs,
                               fake_read_signs(&vm->process.kernel))) {
        g_queue_push_tail(&vm->round.from_daemon,
                          vhp_message_build(VHP_LINK_CHANGE, NULL, NULL, 0));
        vm->kicked = true;
    }
}

/* Does what is due for one VM, and returns when its next thing is. */
static int64_t tend_vm(SimWorld *world, SimVm *vm)
{
    vm->process.host.ksm_off = world->ksm_runs ? NULL : "KSM is not running";
    if (vm->watch_at_ms <= world->now_ms) {
        watch_vm(world, vm);
    }
    if (vm->sample_at_ms <= world->now_ms) {
        run_ksm(vm, world->ksm_runs * world->ksm_frames_per_second *
                        SIM_SAMPLE_MS / 1000);
        sim_guest_sample(&vm->guest, world->host.rand);
        vm->kicked |= vm->guest.messages.length;
        vm->sample_at_ms += SIM_SAMPLE_MS;
    }
    if (vm->has_status && vm->report_after_ms <= world->now_ms) {
        send_report(world, vm);
    }
    if (round_due_ms(vm) <= world->now_ms) {
        run_engine(world, vm);
    }
    return MIN(MIN(MIN(vm->sample_at_ms, vm->watch_at_ms), round_due_ms(vm)),
               vm->has_status ? vm->report_after_ms : INT64_MAX);
}

void sim_run(SimWorld *world, int64_t ms)
{
    int64_t end_ms = world->now_ms + ms;

    while (world->now_ms < end_ms) {
        int64_t next_ms = end_ms;

        if (world->daemon_due_ms <= world->now_ms) {
            run_daemon(world);
        }
        for (guint i = 0; i < world->vms->len; i++) {
            int64_t due_ms = tend_vm(world, world->vms->pdata[i]);

            next_ms = MIN(next_ms, due_ms);
        }
        world->now_ms =
            MAX(MIN(next_ms, world->daemon_due_ms), world->now_ms + 1);
    }
}
