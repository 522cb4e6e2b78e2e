/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: carries the engine inside QEMU */
#include "qemu/osdep.h"
#include "migration/misc.h"
#include "qapi/qapi-commands-stats.h"
#include "qemu/cutils.h"
#include "qemu/error-report.h"
#include "qemu/lockable.h"
#include "qemu/madvise.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "system/kvm.h"
#include "system/ram-claim.h"
#include "system/runstate.h"
#include "system/system.h"
#include "carrier.h"
#include "engine/linux/linux.h"
#include "guest-ram.h"
#include "worker.h"

/*
 * QEMU has no notifier for pinning, KVM's counters, a backend's merge property
 * or the end of postcopy. Look at them this long after a round, and repeatedly
 * only while RAM is incoming.
 */
#define POLL_DELAY_MS 1000
#define FIRST_STATUS_WAIT_MS 50

struct VhpCarrier {
    VhpMailbox box;
    QemuThread thread;
    MemoryListener listener;
    VMChangeStateEntry *run_state_entry;
    QEMUTimer *poll_timer;
    VhpLayout *layout;
    bool dirty_logging;
    bool ram_has_history;
    VhpRoundFunc *after_round;
    void *opaque;
};

static VhpCarrier *the_carrier;

static void kick_locked(VhpMailbox *box)
{
    box->kicked = true;
    qemu_cond_broadcast(&box->changed);
}

/* KVM's count of its huge mappings, in frames */
static uint64_t kvm_huge_frames(unsigned frame_shift)
{
    g_autoptr(StatsResultList) results = NULL;
    strList gigantic = { .value = (char *)"pages_1g" };
    strList names = { .value = (char *)"pages_2m", .next = &gigantic };
    StatsRequest request = {
        .provider = STATS_PROVIDER_KVM,
        .has_names = true,
        .names = &names,
    };
    StatsRequestList providers = { .value = &request };
    StatsFilter filter = {
        .target = STATS_TARGET_VM,
        .has_providers = true,
        .providers = &providers,
    };
    uint64_t bytes = 0;

    results = kvm_enabled() ? qmp_query_stats(&filter, NULL) : NULL;
    if (!results) {
        return VHP_LINK_NONE;
    }
    for (StatsList *item = results->value->stats; item; item = item->next) {
        unsigned shift = strcmp(item->value->name, names.value) ? 30 : 21;

        bytes += item->value->value->u.scalar << shift;
    }
    return bytes >> frame_shift;
}

/* KVM's count changes all the time, but only zero affects a decision. */
static bool differ_urgently(const VhpConditions *a, const VhpConditions *b)
{
    return a->running != b->running || a->incoming != b->incoming ||
           a->dirty_logging != b->dirty_logging || a->pinned != b->pinned ||
           a->locked != b->locked || !a->kvm_huge != !b->kvm_huge;
}

static void schedule_poll(VhpCarrier *carrier)
{
    timer_mod_anticipate(carrier->poll_timer,
                         qemu_clock_get_ms(QEMU_CLOCK_REALTIME) +
                             POLL_DELAY_MS);
}

static void update_conditions(VhpCarrier *carrier)
{
    VhpMailbox *box = &carrier->box;
    bool running = runstate_is_running();
    /* At exit the VM is stopped last, when the migration state is gone. */
    bool snapshot = running && migration_in_bg_snapshot();
    VhpConditions now = {
        .kvm_huge = kvm_huge_frames(box->kernel->frame_shift),
        .running = running,
        .incoming = runstate_check(RUN_STATE_INMIGRATE) ||
                    runstate_check(RUN_STATE_RESTORE_VM) ||
                    migration_in_incoming_postcopy() || snapshot,
        .ram_has_history = carrier->ram_has_history,
        .dirty_logging = carrier->dirty_logging,
        .pinned = ram_block_discard_is_disabled(),
        .locked = should_mlock(mlock_state),
    };
    QEMU_LOCK_GUARD(&box->lock);

    if (differ_urgently(&now, &box->inputs.conditions)) {
        kick_locked(box);
    }
    box->inputs.conditions = now;
    if (now.incoming) {
        schedule_poll(carrier);
    }
}

void vhp_carrier_note_ram_history(VhpCarrier *carrier)
{
    carrier->ram_has_history = true;
    update_conditions(carrier);
}

/*
 * The worker's advice could come after the guest's first page. RAM has nothing
 * merged yet while the machine is being built, so this takes no time.
 */
static void keep_from_ksm(const VhpLayout *layout)
{
    for (guint i = 0; i < layout->backends->len; i++) {
        const VhpBackend *backend =
            &g_array_index(layout->backends, VhpBackend, i);

        qemu_madvise(backend->host, backend->size, QEMU_MADV_UNMERGEABLE);
    }
}

void vhp_carrier_refresh_layout(VhpCarrier *carrier)
{
    VhpLayout *layout = vhp_guest_ram_layout(vhp_carrier_frame_shift(carrier));
    VhpLayout *unread = NULL;

    if (carrier->layout && vhp_layout_equal(carrier->layout, layout)) {
        vhp_layout_unref(layout);
        return;
    }
    if (carrier->box.inputs.settings.merge == VHP_MERGE_OFF &&
        !phase_check(PHASE_MACHINE_READY)) {
        keep_from_ksm(layout);
    }
    vhp_layout_unref(carrier->layout);
    carrier->layout = layout;
    WITH_QEMU_LOCK_GUARD(&carrier->box.lock) {
        unread = carrier->box.layout;
        carrier->box.layout = vhp_layout_ref(layout);
        kick_locked(&carrier->box);
    }
    vhp_layout_unref(unread);
}

static void on_memory_commit(MemoryListener *listener)
{
    vhp_carrier_refresh_layout(container_of(listener, VhpCarrier, listener));
}

static void set_dirty_logging(MemoryListener *listener, bool on)
{
    VhpCarrier *carrier = container_of(listener, VhpCarrier, listener);

    carrier->dirty_logging = on;
    update_conditions(carrier);
}

static bool on_log_start(MemoryListener *listener, Error **errp)
{
    set_dirty_logging(listener, true);
    return true;
}

static void on_log_stop(MemoryListener *listener)
{
    set_dirty_logging(listener, false);
}

static void on_discard(void *opaque, void *host, size_t length)
{
    VhpMailbox *box = opaque;
    QEMU_LOCK_GUARD(&box->lock);

    if (!runstate_check(RUN_STATE_INMIGRATE)) {
        vhp_discards_note(&box->discards, host, length,
                          box->kernel->frame_shift);
    }
}

static void on_run_state(void *opaque, bool running, RunState state)
{
    update_conditions(opaque);
}

void vhp_carrier_poll(VhpCarrier *carrier)
{
    update_conditions(carrier);
    vhp_carrier_refresh_layout(carrier);
}

static void on_poll(void *opaque)
{
    VhpCarrier *carrier = opaque;

    vhp_carrier_poll(carrier);
    /* The link passes KVM's new count on. */
    if (carrier->after_round) {
        carrier->after_round(carrier->opaque);
    }
}

static void drop_retired_layouts(VhpMailbox *box)
{
    GSList *retired = NULL;

    WITH_QEMU_LOCK_GUARD(&box->lock) {
        retired = g_steal_pointer(&box->retired_layouts);
    }
    g_slist_free_full(retired, (GDestroyNotify)vhp_layout_unref);
}

static void on_round(void *opaque)
{
    VhpCarrier *carrier = opaque;

    drop_retired_layouts(&carrier->box);
    schedule_poll(carrier);
    if (carrier->after_round) {
        carrier->after_round(carrier->opaque);
    }
}

static void warn_of_denied_file(const char *path)
{
    warn_report("virtio-hugepage is not allowed to read %s", path);
}

static VhpCarrier *carrier_start(const VhpSettings *settings)
{
    VhpCarrier *carrier = g_new0(VhpCarrier, 1);
    VhpMailbox *box = &carrier->box;

    qemu_mutex_init(&box->lock);
    qemu_cond_init(&box->changed);
    box->to_main = qemu_bh_new(on_round, carrier);
    /* Open the host's files now, before QEMU changes its user. */
    box->kernel = vhp_linux_new(warn_of_denied_file);
    carrier->poll_timer = timer_new_ms(QEMU_CLOCK_REALTIME, on_poll, carrier);
    box->inputs.settings = *settings;
    vhp_carrier_set_grant(carrier, NULL);
    ram_claim_set_discard_hook(on_discard, box);

    carrier->listener = (MemoryListener){
        .name = "virtio-hugepage",
        .commit = on_memory_commit,
        .log_global_start = on_log_start,
        .log_global_stop = on_log_stop,
    };
    memory_listener_register(&carrier->listener, &address_space_memory);
    carrier->run_state_entry =
        qemu_add_vm_change_state_handler(on_run_state, carrier);
    vhp_carrier_poll(carrier);

    qemu_thread_create(&carrier->thread, "virtio-hugepage", vhp_worker_thread,
                       box, QEMU_THREAD_JOINABLE);
    return carrier;
}

static void carrier_stop(VhpCarrier *carrier)
{
    VhpMailbox *box = &carrier->box;

    ram_claim_set_discard_hook(NULL, NULL);
    qemu_del_vm_change_state_handler(carrier->run_state_entry);
    memory_listener_unregister(&carrier->listener);

    /* The worker looks at this between any two system calls. */
    qatomic_set(&box->quit, true);
    WITH_QEMU_LOCK_GUARD(&box->lock) {
        kick_locked(box);
    }
    qemu_thread_join(&carrier->thread);

    timer_free(carrier->poll_timer);
    qemu_bh_delete(box->to_main);
    drop_retired_layouts(box);
    vhp_layout_unref(box->layout);
    vhp_layout_unref(carrier->layout);
    vhp_queue_clear(&box->from_daemon);
    vhp_queue_clear(&box->to_daemon);
    vhp_linux_free(box->kernel);
    qemu_cond_destroy(&box->changed);
    qemu_mutex_destroy(&box->lock);
    g_free(carrier);
}

VhpCarrier *vhp_carrier_attach(const VhpSettings *settings)
{
    if (the_carrier) {
        vhp_carrier_set_settings(the_carrier, settings);
        vhp_carrier_set_grant(the_carrier, NULL);
    } else {
        the_carrier = carrier_start(settings);
    }
    return the_carrier;
}

void vhp_carrier_on_round(VhpCarrier *carrier, VhpRoundFunc *func, void *opaque)
{
    carrier->after_round = func;
    carrier->opaque = opaque;
}

void vhp_carrier_detach(VhpCarrier *carrier, bool stop)
{
    carrier->after_round = NULL;
    vhp_carrier_new_session(carrier, (VhpSession){ 0 });
    if (stop) {
        carrier_stop(g_steal_pointer(&the_carrier));
    }
}

void vhp_carrier_set_settings(VhpCarrier *carrier, const VhpSettings *settings)
{
    QEMU_LOCK_GUARD(&carrier->box.lock);

    carrier->box.inputs.settings = *settings;
    kick_locked(&carrier->box);
}

void vhp_carrier_set_grant(VhpCarrier *carrier, const VhpGrant *grant)
{
    VhpGrant *current = &carrier->box.inputs.grant;
    QEMU_LOCK_GUARD(&carrier->box.lock);

    if (grant) {
        *current = *grant;
    } else {
        vhp_grant_init(current);
    }
    kick_locked(&carrier->box);
}

void vhp_carrier_new_session(VhpCarrier *carrier, VhpSession session)
{
    VhpMailbox *box = &carrier->box;
    QEMU_LOCK_GUARD(&box->lock);

    session.epoch = box->inputs.session.epoch + 1;
    box->inputs.session = session;
    vhp_queue_clear(&box->from_driver);
    vhp_queue_clear(&box->to_driver);
    kick_locked(box);
}

static GQueue *queue_from(VhpMailbox *box, VhpPeer peer)
{
    return peer == VHP_PEER_DRIVER ? &box->from_driver : &box->from_daemon;
}

static GQueue *queue_to(VhpMailbox *box, VhpPeer peer)
{
    return peer == VHP_PEER_DRIVER ? &box->to_driver : &box->to_daemon;
}

bool vhp_carrier_has_room(VhpCarrier *carrier, VhpPeer peer)
{
    QEMU_LOCK_GUARD(&carrier->box.lock);

    return queue_from(&carrier->box, peer)->length < VHP_MAILBOX_DEPTH;
}

void vhp_carrier_post(VhpCarrier *carrier, VhpPeer peer, GBytes *message)
{
    QEMU_LOCK_GUARD(&carrier->box.lock);

    g_queue_push_tail(queue_from(&carrier->box, peer), message);
    kick_locked(&carrier->box);
}

void vhp_carrier_count_bad_buffer(VhpCarrier *carrier)
{
    QEMU_LOCK_GUARD(&carrier->box.lock);

    carrier->box.inputs.bad_buffers++;
    kick_locked(&carrier->box);
}

bool vhp_carrier_has_mail(VhpCarrier *carrier, VhpPeer peer)
{
    QEMU_LOCK_GUARD(&carrier->box.lock);

    return !g_queue_is_empty(queue_to(&carrier->box, peer));
}

GBytes *vhp_carrier_take(VhpCarrier *carrier, VhpPeer peer)
{
    QEMU_LOCK_GUARD(&carrier->box.lock);

    return g_queue_pop_head(queue_to(&carrier->box, peer));
}

bool vhp_carrier_status(VhpCarrier *carrier, VhpStatus *status)
{
    VhpMailbox *box = &carrier->box;
    QEMU_LOCK_GUARD(&box->lock);

    if (!box->has_status) {
        qemu_cond_timedwait(&box->changed, &box->lock, FIRST_STATUS_WAIT_MS);
    }
    *status = box->status;
    status->report.kvm_huge = box->inputs.conditions.kvm_huge;
    return box->has_status;
}

VhpLayout *vhp_carrier_layout(VhpCarrier *carrier)
{
    return carrier->layout;
}

unsigned vhp_carrier_frame_shift(const VhpCarrier *carrier)
{
    return carrier->box.kernel->frame_shift;
}
