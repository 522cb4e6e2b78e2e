/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the main loop's handle on the worker */
#include "qemu/osdep.h"
#include "exec/address-spaces.h"
#include "migration/misc.h"
#include "qapi/qapi-commands-stats.h"
#include "qemu/cutils.h"
#include "qemu/lockable.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "system/kvm.h"
#include "system/runstate.h"
#include "system/system.h"
#include "engine.h"
#include "host.h"
#include "pages.h"

/* For what QEMU has no notifier for: pinning, postcopy, KVM's counters */
#define POLL_INTERVAL_MS 1000
#define FIRST_STATUS_WAIT_MS 50

struct VhpEngine {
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

static VhpEngine *the_engine;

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

/* KVM's count changes all the time, and can wait for the next scan. */
static bool urgent(const VhpConditions *a, const VhpConditions *b)
{
    return a->running != b->running || a->incoming != b->incoming ||
           a->dirty_logging != b->dirty_logging || a->pinned != b->pinned ||
           a->locked != b->locked;
}

static void update_conditions(VhpEngine *engine)
{
    VhpMailbox *box = &engine->box;
    bool running = runstate_is_running();
    /* At exit the VM is stopped last, when the migration state is gone. */
    bool snapshot = running && migration_in_bg_snapshot();
    VhpConditions now = {
        .kvm_huge = kvm_huge_frames(box->frame_shift),
        .running = running,
        .incoming = runstate_check(RUN_STATE_INMIGRATE) ||
                    runstate_check(RUN_STATE_RESTORE_VM) ||
                    migration_in_incoming_postcopy() || snapshot,
        .ram_has_history = engine->ram_has_history,
        .dirty_logging = engine->dirty_logging,
        .pinned = ram_block_discard_is_disabled(),
        .locked = should_mlock(mlock_state),
    };
    QEMU_LOCK_GUARD(&box->lock);

    if (urgent(&now, &box->inputs.conditions)) {
        kick_locked(box);
    }
    box->inputs.conditions = now;
}

void vhp_engine_note_ram_history(VhpEngine *engine)
{
    engine->ram_has_history = true;
    update_conditions(engine);
}

void vhp_engine_refresh_layout(VhpEngine *engine)
{
    VhpLayout *layout = vhp_layout_new(engine->box.frame_shift);
    VhpLayout *unread = NULL;

    if (engine->layout && vhp_layout_equal(engine->layout, layout)) {
        vhp_layout_unref(layout);
        return;
    }
    vhp_layout_unref(engine->layout);
    engine->layout = layout;
    WITH_QEMU_LOCK_GUARD(&engine->box.lock) {
        unread = engine->box.layout;
        engine->box.layout = vhp_layout_ref(layout);
        kick_locked(&engine->box);
    }
    vhp_layout_unref(unread);
}

static void on_memory_commit(MemoryListener *listener)
{
    vhp_engine_refresh_layout(container_of(listener, VhpEngine, listener));
}

static void set_dirty_logging(MemoryListener *listener, bool on)
{
    VhpEngine *engine = container_of(listener, VhpEngine, listener);

    engine->dirty_logging = on;
    update_conditions(engine);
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

static void on_run_state(void *opaque, bool running, RunState state)
{
    update_conditions(opaque);
}

static void on_poll(void *opaque)
{
    VhpEngine *engine = opaque;

    update_conditions(engine);
    /* A backend's merge property changes without a memory transaction. */
    vhp_engine_refresh_layout(engine);
    timer_mod(engine->poll_timer,
              qemu_clock_get_ms(QEMU_CLOCK_REALTIME) + POLL_INTERVAL_MS);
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
    VhpEngine *engine = opaque;

    drop_retired_layouts(&engine->box);
    if (engine->after_round) {
        engine->after_round(engine->opaque);
    }
}

static VhpEngine *engine_start(const VhpSettings *settings)
{
    VhpEngine *engine = g_new0(VhpEngine, 1);
    VhpMailbox *box = &engine->box;

    qemu_mutex_init(&box->lock);
    qemu_cond_init(&box->changed);
    box->to_main = qemu_bh_new(on_round, engine);
    box->frame_shift = vhp_host_frame_shift();
    /* Now, because it can no longer be opened once QEMU has changed user. */
    box->pagemap = vhp_pages_open(&box->cannot_scan);
    box->inputs.settings = *settings;
    vhp_engine_set_grant(engine, NULL);

    engine->listener = (MemoryListener){
        .name = "virtio-hugepage",
        .commit = on_memory_commit,
        .log_global_start = on_log_start,
        .log_global_stop = on_log_stop,
    };
    memory_listener_register(&engine->listener, &address_space_memory);
    engine->run_state_entry =
        qemu_add_vm_change_state_handler(on_run_state, engine);
    engine->poll_timer = timer_new_ms(QEMU_CLOCK_REALTIME, on_poll, engine);
    on_poll(engine);

    qemu_thread_create(&engine->thread, "virtio-hugepage", vhp_worker_thread,
                       box, QEMU_THREAD_JOINABLE);
    return engine;
}

static void engine_stop(VhpEngine *engine)
{
    VhpMailbox *box = &engine->box;

    timer_free(engine->poll_timer);
    qemu_del_vm_change_state_handler(engine->run_state_entry);
    memory_listener_unregister(&engine->listener);

    /* The worker looks at this between any two system calls. */
    qatomic_set(&box->quit, true);
    WITH_QEMU_LOCK_GUARD(&box->lock) {
        kick_locked(box);
    }
    qemu_thread_join(&engine->thread);

    qemu_bh_delete(box->to_main);
    drop_retired_layouts(box);
    vhp_layout_unref(box->layout);
    vhp_layout_unref(engine->layout);
    vhp_queue_clear(&box->from_daemon);
    vhp_queue_clear(&box->to_daemon);
    if (box->pagemap >= 0) {
        qemu_close(box->pagemap);
    }
    g_free(box->cannot_scan);
    qemu_cond_destroy(&box->changed);
    qemu_mutex_destroy(&box->lock);
    g_free(engine);
}

VhpEngine *vhp_engine_attach(const VhpSettings *settings)
{
    if (the_engine) {
        vhp_engine_set_settings(the_engine, settings);
        vhp_engine_set_grant(the_engine, NULL);
    } else {
        the_engine = engine_start(settings);
    }
    return the_engine;
}

void vhp_engine_on_round(VhpEngine *engine, VhpRoundFunc *func, void *opaque)
{
    engine->after_round = func;
    engine->opaque = opaque;
}

void vhp_engine_detach(VhpEngine *engine, bool stop)
{
    engine->after_round = NULL;
    vhp_engine_new_session(engine, 0, false, false);
    if (stop) {
        engine_stop(g_steal_pointer(&the_engine));
    }
}

void vhp_engine_set_settings(VhpEngine *engine, const VhpSettings *settings)
{
    QEMU_LOCK_GUARD(&engine->box.lock);

    engine->box.inputs.settings = *settings;
    kick_locked(&engine->box);
}

void vhp_engine_set_grant(VhpEngine *engine, const VhpGrant *grant)
{
    VhpGrant *current = &engine->box.inputs.grant;
    QEMU_LOCK_GUARD(&engine->box.lock);

    if (grant) {
        *current = *grant;
    } else {
        vhp_grant_init(current);
    }
    kick_locked(&engine->box);
}

void vhp_engine_new_session(VhpEngine *engine, uint32_t frame_shift,
                            bool active, bool heat)
{
    VhpMailbox *box = &engine->box;
    QEMU_LOCK_GUARD(&box->lock);

    box->inputs.session = (VhpSession){
        .epoch = box->inputs.session.epoch + 1,
        .frame_shift = frame_shift,
        .active = active,
        .heat = heat,
    };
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

bool vhp_engine_has_room(VhpEngine *engine, VhpPeer peer)
{
    QEMU_LOCK_GUARD(&engine->box.lock);

    return queue_from(&engine->box, peer)->length < VHP_MAILBOX_DEPTH;
}

void vhp_engine_post(VhpEngine *engine, VhpPeer peer, GBytes *message)
{
    QEMU_LOCK_GUARD(&engine->box.lock);

    g_queue_push_tail(queue_from(&engine->box, peer), message);
    kick_locked(&engine->box);
}

void vhp_engine_count_bad_buffer(VhpEngine *engine)
{
    QEMU_LOCK_GUARD(&engine->box.lock);

    engine->box.inputs.bad_buffers++;
}

bool vhp_engine_has_mail(VhpEngine *engine, VhpPeer peer)
{
    QEMU_LOCK_GUARD(&engine->box.lock);

    return !g_queue_is_empty(queue_to(&engine->box, peer));
}

GBytes *vhp_engine_take(VhpEngine *engine, VhpPeer peer)
{
    QEMU_LOCK_GUARD(&engine->box.lock);

    return g_queue_pop_head(queue_to(&engine->box, peer));
}

bool vhp_engine_status(VhpEngine *engine, VhpStatus *status)
{
    VhpMailbox *box = &engine->box;
    QEMU_LOCK_GUARD(&box->lock);

    if (!box->has_status) {
        qemu_cond_timedwait(&box->changed, &box->lock, FIRST_STATUS_WAIT_MS);
    }
    *status = box->status;
    return box->has_status;
}

VhpLayout *vhp_engine_layout(VhpEngine *engine)
{
    return engine->layout;
}

unsigned vhp_engine_frame_shift(const VhpEngine *engine)
{
    return engine->box.frame_shift;
}
