/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the thread that runs the engine */
#include "qemu/osdep.h"
#include "qemu/lockable.h"
#include "qemu/timer.h"
#include "system/ram-claim.h"
#include "mailbox.h"
#include "trace.h"
#include "worker.h"

static const VhpTracer tracer = {
    .scan = trace_virtio_hugepage_scan,
    .window = trace_virtio_hugepage_window,
    .block_thp = trace_virtio_hugepage_gate,
    .promote = trace_virtio_hugepage_promote,
    .demote = trace_virtio_hugepage_demote,
    .merge = trace_virtio_hugepage_merge,
    .guest_map = trace_virtio_hugepage_guest_map,
    .host_map = trace_virtio_hugepage_host_map,
    .reject = trace_virtio_hugepage_reject,
};

static int64_t now_ms(void)
{
    return qemu_clock_get_ms(QEMU_CLOCK_REALTIME);
}

static bool worker_claim(void *mailbox, void *host, size_t size)
{
    return ram_claim_try(host, size);
}

static void worker_release(void *mailbox)
{
    ram_claim_release();
}

static void worker_drain_discards(void *mailbox, VhpDiscardFunc *func,
                                  void *data)
{
    VhpMailbox *box = mailbox;
    QEMU_LOCK_GUARD(&box->lock);

    vhp_discards_drain(&box->discards, func, data);
}

static bool worker_should_stop(void *mailbox)
{
    VhpMailbox *box = mailbox;

    return qatomic_read(&box->quit);
}

/* Waits until the next round may be due. False means quit. */
static bool wait_for_round(VhpMailbox *box, VhpRound *round)
{
    QEMU_LOCK_GUARD(&box->lock);

    while (!qatomic_read(&box->quit)) {
        int64_t left;

        round->has_news = box->kicked;
        left = vhp_round_due_ms(round) - now_ms();
        if (left <= 0) {
            return true;
        }
        qemu_cond_timedwait(&box->changed, &box->lock, MIN(left, INT_MAX));
    }
    return false;
}

static GQueue take_queue(GQueue *queue)
{
    GQueue taken = *queue;

    g_queue_init(queue);
    return taken;
}

static void append_queue(GQueue *to, GQueue *from)
{
    while (!g_queue_is_empty(from)) {
        g_queue_push_tail(to, g_queue_pop_head(from));
    }
}

static void collect_mail(VhpMailbox *box, VhpRound *round)
{
    QEMU_LOCK_GUARD(&box->lock);

    box->kicked = false;
    *round = (VhpRound){
        .inputs = box->inputs,
        .layout = g_steal_pointer(&box->layout),
        .from_driver = take_queue(&box->from_driver),
        .from_daemon = take_queue(&box->from_daemon),
        .driver_room = VHP_MAILBOX_DEPTH - box->to_driver.length,
    };
}

/* Only the main loop may drop a layout: it holds memory regions. */
static void retire_layout_locked(VhpMailbox *box, VhpLayout *layout)
{
    if (layout) {
        box->retired_layouts = g_slist_prepend(box->retired_layouts, layout);
    }
}

static void deliver_mail(VhpMailbox *box, VhpRound *round)
{
    QEMU_LOCK_GUARD(&box->lock);

    retire_layout_locked(box, round->retired_layout);
    /* The driver that these were meant for may have gone meanwhile. */
    if (box->inputs.session.epoch != round->inputs.session.epoch) {
        vhp_queue_clear(&round->to_driver);
    }
    append_queue(&box->to_driver, &round->to_driver);
    append_queue(&box->to_daemon, &round->to_daemon);
    box->status = round->status;
    box->has_status = true;
    qemu_cond_broadcast(&box->changed);
    qemu_bh_schedule(box->to_main);
}

void *vhp_worker_thread(void *mailbox)
{
    VhpMailbox *box = mailbox;
    VhpHooks hooks = {
        .claim = worker_claim,
        .release = worker_release,
        .drain_discards = worker_drain_discards,
        .should_stop = worker_should_stop,
        .opaque = box,
        .tracer = &tracer,
    };
    VhpEngine *engine = vhp_engine_new(box->kernel, &hooks);
    VhpRound *round = g_new0(VhpRound, 1);
    VhpLayout *layout;

    while (wait_for_round(box, round)) {
        if (vhp_engine_has_work(engine, now_ms(), round)) {
            collect_mail(box, round);
            vhp_engine_round(engine, now_ms(), round);
            deliver_mail(box, round);
        }
    }

    g_free(round);
    layout = vhp_engine_free(engine);
    QEMU_LOCK_GUARD(&box->lock);
    retire_layout_locked(box, layout);
    return NULL;
}
