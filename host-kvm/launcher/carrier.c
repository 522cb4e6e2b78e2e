/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "carrier.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon-socket.h"
#include "endpoint.h"
#include "engine/linux/linux.h"
#include "gate.h"
#include "no-merge.h"
#include "port-socket.h"
#include "thread.h"

/* QEMU is still making its blocks, and would wait for a round at each. */
#define FIRST_ROUND_DELAY_MS 50
/* How long the first connection waits for the addresses of RAM to be known */
#define PORT_HOLD_MS 60000

typedef struct Carrier {
    /* From QEMU's options */
    bool ram_has_history;
    bool will_lose_access;
    VhpDaemonSocket daemon;
    VhpPortSocket port;
    int64_t started_ms;

    atomic_bool vcpu_has_run;

    /* The thread has opened what it needs, or has said why it cannot. */
    sem_t started;

    VhpKernel *kernel;
    const VhpKernelOps *linux_ops;
    VhpKernelOps ops;
    int gate_fd;
    VhpShared seen;
    VhpLayout *layout;
    uint64_t known_serial; /* of the newest block before this round */
    VhpRound round;
} Carrier;

static Carrier carrier;

/*
 * The engine restores the advice of a backend that leaves. But QEMU has
 * unmapped ours by then, and something else may be there.
 */
static int advise_if_mapped(VhpKernel *kernel, uint8_t *start, size_t size,
                            VhpAdvice advice)
{
    const VhpRamBlock *block = vhp_ram_find(&carrier.seen.map, start, size);

    return block && block->serial <= carrier.known_serial ?
               carrier.linux_ops->advise(kernel, start, size, advice) :
               -ENOMEM;
}

/*
 * Keep the descriptor occupied. Otherwise a socket could reuse it, and receive
 * error messages from libraries.
 */
static void plug_descriptor(int fd)
{
    int plug = open("/", O_PATH);

    if (plug != fd) {
        dup2(plug, fd);
        close(plug);
    }
}

/*
 * With a table of its own, the thread takes no descriptor's number from QEMU.
 * It keeps only QEMU's standard error, in case it has to stand down.
 */
static bool leave_descriptors(void)
{
    if (syscall(SYS_close_range, STDERR_FILENO + 1U, ~0U,
                CLOSE_RANGE_UNSHARE)) {
        return false;
    }
    plug_descriptor(STDIN_FILENO);
    plug_descriptor(STDOUT_FILENO);
    if (fcntl(STDERR_FILENO, F_GETFD) < 0) {
        plug_descriptor(STDERR_FILENO);
    }
    return true;
}

/* Returns why the engine cannot run, or NULL. */
static char *set_up(void)
{
    int error;

    if (!leave_descriptors()) {
        return g_strdup_printf("close_range() fails: %s", g_strerror(errno));
    }
    carrier.gate_fd = vhp_gate_listen();
    if (carrier.gate_fd < 0) {
        return g_strdup_printf("signalfd() fails: %s", g_strerror(errno));
    }
    carrier.kernel = vhp_linux_new(NULL);
    carrier.linux_ops = carrier.kernel->ops;
    carrier.ops = *carrier.linux_ops;
    carrier.ops.advise = advise_if_mapped;
    carrier.kernel->ops = &carrier.ops;
    carrier.daemon.frame_shift = carrier.kernel->frame_shift;
    carrier.port.guest.frame_shift = carrier.kernel->frame_shift;
    if (carrier.kernel->cannot_scan) {
        return g_strdup(carrier.kernel->cannot_scan);
    }
    /* QEMU may be about to change its user or its root. */
    error = vhp_stream_connect_early(&carrier.daemon.stream);
    if (error && error != ENOENT) {
        fprintf(stderr,
                "virtio-hugepage-run: cannot connect to %s: %s; KSM sees none "
                "of this VM until the daemon answers\n",
                carrier.daemon.stream.address.sun_path, g_strerror(error));
    }
    plug_descriptor(STDERR_FILENO);
    if (carrier.port.exists) {
        vhp_stream_connect_early(&carrier.port.stream);
    }
    carrier.started_ms = vhp_now_ms();
    return NULL;
}

static void renew_layout(void)
{
    VhpLayout *layout =
        vhp_ram_layout(&carrier.seen.map, carrier.kernel->frame_shift);

    if (carrier.layout && vhp_layout_equal(carrier.layout, layout)) {
        vhp_layout_unref(layout);
        return;
    }
    vhp_layout_unref(carrier.layout);
    carrier.layout = layout;
    carrier.round.layout = vhp_layout_ref(layout);
}

void vhp_carrier_note_vcpu_run(void)
{
    /* Test first, so that the vCPUs do not fight over the cache line. */
    if (!atomic_load_explicit(&carrier.vcpu_has_run, memory_order_relaxed)) {
        carrier.vcpu_has_run = true;
        vhp_gate_lock();
        vhp_gate_note_change();
        vhp_gate_unlock();
    }
}

/* We see no call of precopy's or a restore's. Both end before a vCPU runs. */
static bool is_incoming(const VhpShared *seen)
{
    return seen->advice_replaced || vhp_ram_is_incoming(&seen->map) ||
           (carrier.ram_has_history && seen->map.finder.has_kvm &&
            !carrier.vcpu_has_run);
}

static void run_round(VhpEngine *engine)
{
    const VhpShared *seen = &carrier.seen;
    VhpRound *round = &carrier.round;

    renew_layout();
    round->inputs.conditions = (VhpConditions){
        .kvm_huge = VHP_LINK_NONE,
        .running = true,
        .incoming = is_incoming(seen),
        .ram_has_history = carrier.ram_has_history,
        .dirty_logging = vhp_ram_is_logged(&seen->map),
        .pinned = seen->pinned_bytes || seen->vdpa,
        .locked = seen->locked,
    };
    vhp_guest_port_before_round(&carrier.port.guest, round, vhp_now_ms());
    vhp_engine_round(engine, vhp_now_ms(), round);
    vhp_guest_port_after_round(&carrier.port.guest, round, vhp_now_ms());
    vhp_layout_unref(g_steal_pointer(&round->retired_layout));
    round->status.report.carrier = VHP_CARRIER_LAUNCHER;
    round->status.report.flags |= carrier.port.exists ? VHP_REPORT_F_PORT : 0;
    /* A new block has had no advice yet, and replaced advice is due again. */
    round->has_news |=
        carrier.known_serial != seen->map.last_serial || seen->advice_replaced;
    carrier.known_serial = seen->map.last_serial;
}

/* The guest names frames by address, so the port needs those addresses. */
static int64_t tend_port_connection(VhpRound *round)
{
    VhpStream *stream = &carrier.port.stream;
    int64_t hold_ends_ms = carrier.started_ms + PORT_HOLD_MS;

    if (carrier.port.exists && vhp_ram_knows_addresses(&carrier.seen.map)) {
        if (vhp_stream_connect_if_due(stream)) {
            vhp_guest_port_greet(&carrier.port.guest);
        }
        return vhp_stream_due_ms(stream);
    }
    if (stream->connected_early && vhp_now_ms() < hold_ends_ms) {
        return hold_ends_ms;
    }
    if (stream->connected) {
        vhp_port_socket_hang_up(&carrier.port, round);
    }
    return INT64_MAX;
}

/* Waits for QEMU, the daemon or the guest. Returns whether a round is due. */
static bool wait_for_events(VhpEngine *engine)
{
    VhpRound *round = &carrier.round;
    int64_t until_ms = tend_port_connection(round);
    int64_t silence_ms = vhp_guest_port_due_ms(&carrier.port.guest);
    struct pollfd watches[3];

    round->has_news |= vhp_now_ms() >= silence_ms;
    until_ms = vhp_sooner(until_ms, silence_ms, vhp_now_ms());
    until_ms = MIN(until_ms, vhp_round_due_ms(round));
    watches[0] = vhp_daemon_socket_prepare(&carrier.daemon, round,
                                           carrier.layout, &until_ms);
    watches[1] = vhp_port_socket_prepare(&carrier.port, round);
    watches[2] = (struct pollfd){ .fd = carrier.gate_fd, .events = POLLIN };
    poll(watches, G_N_ELEMENTS(watches),
         (int)CLAMP(until_ms - vhp_now_ms(), 0, INT_MAX));

    vhp_daemon_socket_serve(&carrier.daemon, round, &watches[0]);
    vhp_no_merge_set(round->inputs.settings.merge == VHP_MERGE_OFF);
    vhp_port_socket_serve(&carrier.port, round, &watches[1]);
    round->has_news |=
        watches[2].revents && vhp_gate_take_news(carrier.gate_fd);
    return vhp_now_ms() >= vhp_round_due_ms(round) &&
           vhp_engine_has_work(engine, vhp_now_ms(), round);
}

static void run_until_stand_down(void)
{
    VhpHooks hooks = vhp_gate_hooks();
    VhpEngine *engine = vhp_engine_new(carrier.kernel, &hooks);

    carrier.round.inputs.settings = carrier.daemon.own_settings;
    if (vhp_no_merge_is_on()) {
        carrier.round.inputs.settings.merge = VHP_MERGE_OFF;
    }
    vhp_grant_init(&carrier.round.inputs.grant);
    vhp_daemon_socket_init(&carrier.daemon);
    vhp_port_init(&carrier.port.guest.port);
    while (vhp_gate_begin_round(&carrier.seen)) {
        run_round(engine);
        vhp_gate_end_round();
        while (!vhp_gate_is_standing_down() && !wait_for_events(engine)) {
        }
    }
    vhp_layout_unref(vhp_engine_free(engine));
    vhp_gate_end_round();
    vhp_layout_unref(carrier.layout);
    vhp_queue_clear(&carrier.round.from_daemon);
    vhp_queue_clear(&carrier.round.to_daemon);
    vhp_queue_clear(&carrier.round.from_driver);
    vhp_daemon_socket_clear(&carrier.daemon);
    vhp_stream_hang_up(&carrier.port.stream);
    vhp_port_clear(&carrier.port.guest.port);
}

static void carrier_thread(void)
{
    g_autofree char *failure = set_up();

    if (failure) {
        vhp_gate_give_up(failure);
    }
    sem_post(&carrier.started);
    if (!failure) {
        g_usleep(FIRST_ROUND_DELAY_MS * G_TIME_SPAN_MILLISECOND);
        run_until_stand_down();
    }
    g_clear_pointer(&carrier.kernel, vhp_linux_free);
    vhp_gate_dismiss_engine();
}

void vhp_carrier_start(void)
{
    int error;

    if (!vhp_gate_admit_engine()) {
        return;
    }
    sem_init(&carrier.started, 0, 0);
    error = vhp_thread_start(carrier_thread);
    if (error) {
        g_autofree char *failure =
            g_strdup_printf("cannot start a thread: %s", g_strerror(error));

        vhp_gate_give_up(failure);
    } else if (carrier.will_lose_access) {
        while (sem_wait(&carrier.started) && errno == EINTR) {
        }
    }
}

/* Whether QEMU will soon change its user, its root or its standard error */
static bool drops_access(const VhpQemuArgs *args)
{
    return vhp_qemu_has(args, "chroot") || vhp_qemu_has(args, "daemonize") ||
           vhp_qemu_has(args, "run-with") || vhp_qemu_has(args, "runas");
}

void vhp_carrier_configure(const VhpRunOptions *options,
                           const VhpQemuArgs *args)
{
    VhpRamFinder finder = vhp_ram_finder_new(args);

    vhp_gate_lock()->map.finder = finder;
    vhp_gate_unlock();
    vhp_endpoint(options->runtime_dir, VHP_VM_SOCKET,
                 &carrier.daemon.stream.address, NULL);
    carrier.daemon.own_settings = options->settings;
    /* A daemon may have merge=off for this VM, and is yet to say so. */
    if (!access(carrier.daemon.stream.address.sun_path, F_OK) ||
        errno == EACCES) {
        vhp_no_merge_begin();
    }
    carrier.daemon.name = vhp_qemu_name(args);
    vhp_qemu_uuid(args, carrier.daemon.uuid);
    carrier.ram_has_history = vhp_qemu_loads_ram(args);
    carrier.will_lose_access = drops_access(args);
    if (!vhp_port_socket_find(&carrier.port, args)) {
        fputs("virtio-hugepage-run: going on without the guest's driver: the "
              "port " VH_PORT_NAME " needs a UNIX socket with server=on\n",
              stderr);
    } else if (!carrier.port.exists && args->unread_file) {
        fprintf(stderr,
                "virtio-hugepage-run: cannot read %s as a regular file, and "
                "will not use a port that it declares\n",
                args->unread_file);
    }
}
