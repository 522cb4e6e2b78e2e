/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/exchange.h"

#include "virtio_hugepage.h"

typedef struct virtio_hugepage_msg Message;
typedef struct virtio_hugepage_run Run;

G_STATIC_ASSERT(VHP_HOST_UNBACKED == VIRTIO_HUGEPAGE_HOST_UNBACKED &&
                VHP_HOST_BASE == VIRTIO_HUGEPAGE_HOST_BASE &&
                VHP_HOST_HUGE == VIRTIO_HUGEPAGE_HOST_HUGE);
G_STATIC_ASSERT(VHP_GUEST_BASE == VIRTIO_HUGEPAGE_GUEST_BASE &&
                VHP_GUEST_FREE == VIRTIO_HUGEPAGE_GUEST_FREE &&
                VHP_GUEST_BOOKED == VIRTIO_HUGEPAGE_GUEST_BOOKED &&
                VHP_GUEST_HUGE == VIRTIO_HUGEPAGE_GUEST_HUGE);

static size_t message_size(uint32_t nr_runs)
{
    return offsetof(Message, runs) + nr_runs * sizeof(Run);
}

static void set_whole_guest_map(VhpExchange *exchange, uint8_t state)
{
    VHP_FOREACH_BLOCK(block, exchange->table) {
        VHP_FOREACH_FRAME(frame, block) {
            if (frame->guest != VHP_GUEST_ABSENT) {
                frame->guest = state;
            }
        }
        vhp_block_review_all(block);
    }
    exchange->driver_reported = state != VHP_GUEST_UNKNOWN;
}

void vhp_exchange_retell(VhpExchange *exchange)
{
    VHP_FOREACH_BLOCK(block, exchange->table) {
        VHP_FOREACH_FRAME(frame, block) {
            frame->told = VHP_HOST_UNBACKED;
        }
        vhp_block_review_all(block);
    }
    exchange->owes_reset = true;
}

void vhp_exchange_begin_session(VhpExchange *exchange,
                                const VhpSession *session)
{
    unsigned host_shift = exchange->table->kernel->frame_shift;

    exchange->session = *session;
    exchange->context->credit = 0;
    set_whole_guest_map(exchange, VHP_GUEST_UNKNOWN);
    vhp_exchange_retell(exchange);

    exchange->size_mismatch[0] = '\0';
    if (session->frame_shift && session->frame_shift != host_shift) {
        g_snprintf(exchange->size_mismatch, sizeof(exchange->size_mismatch),
                   "the guest's huge pages are 2^%u bytes, the host's 2^%u",
                   session->frame_shift, host_shift);
    }
}

/* Returns what is wrong with the message, or NULL. */
static const char *check_message(const Message *msg, size_t size)
{
    uint64_t end = 0;
    uint32_t nr_runs;

    if (size < message_size(0)) {
        return "no header";
    }
    nr_runs = GUINT32_FROM_LE(msg->header.nr_runs);
    if (GUINT16_FROM_LE(msg->header.type) != VIRTIO_HUGEPAGE_MSG_MAP) {
        return "unknown type";
    }
    if (nr_runs > VIRTIO_HUGEPAGE_MAX_RUNS || size < message_size(nr_runs)) {
        return "too many runs";
    }
    for (const Run *run = msg->runs; run < msg->runs + nr_runs; run++) {
        uint64_t first = GUINT64_FROM_LE(run->first);

        /* Without overlap, a message costs at most one pass over RAM. */
        if (first < end) {
            return "runs out of order";
        }
        end = first + GUINT32_FROM_LE(run->count);
        if (end <= first) {
            return "empty or overflowing run";
        }
        if (run->state > VIRTIO_HUGEPAGE_GUEST_HUGE) {
            return "unknown state";
        }
    }
    return NULL;
}

typedef struct GuestUpdate {
    VhpContext *context;
    uint8_t state;
    uint8_t heat;
} GuestUpdate;

static bool update_frame(VhpFrame *frame, void *opaque)
{
    GuestUpdate *update = opaque;
    uint8_t guest_before = frame->guest, heat_before = frame->heat;

    vhp_frame_set_guest(frame, update->context, update->state);
    if (update->context->heat_source == VHP_HEAT_SOURCE_GUEST) {
        vhp_frame_set_heat(frame, update->context, update->heat);
    }
    return frame->guest != guest_before || frame->heat != heat_before;
}

/* Returns false if the run makes a claim about something that is not RAM. */
static bool apply_run(VhpExchange *exchange, const Run *run)
{
    GuestUpdate update = { exchange->context, run->state,
                           vhp_heat_of_history(run->heat) };
    uint32_t count = GUINT32_FROM_LE(run->count);
    uint64_t first = GUINT64_FROM_LE(run->first);
    const VhpLayout *layout = exchange->table->layout;
    uint64_t applied =
        vhp_table_visit(exchange->table, first, count, update_frame, &update);

    /* The driver cannot know which frames are of no use to us. */
    applied +=
        vhp_layout_count_strays(layout, first, count, VHP_OBSTACLE_OUT_OF_STEP);
    if (run->state == VHP_GUEST_BASE) {
        applied +=
            vhp_layout_count_strays(layout, first, count, VHP_OBSTACLE_PARTIAL);
    }
    /* A driver cannot tell every unplugged frame from one that is idle. */
    return applied == count ||
           (run->state <= VHP_GUEST_FREE && run->heat <= VHP_HEAT_COLD);
}

void vhp_exchange_note_first_report(VhpExchange *exchange, GBytes *message)
{
    size_t size;
    const Message *msg = g_bytes_get_data(message, &size);

    if (!exchange->driver_reported && !check_message(msg, size)) {
        set_whole_guest_map(exchange, VHP_GUEST_BASE);
    }
}

void vhp_exchange_receive(VhpExchange *exchange, GBytes *message)
{
    size_t size;
    const Message *msg = g_bytes_get_data(message, &size);
    const char *problem = check_message(msg, size);

    if (!problem) {
        uint32_t nr_runs = GUINT32_FROM_LE(msg->header.nr_runs);

        for (uint32_t i = 0; i < nr_runs; i++) {
            if (!apply_run(exchange, &msg->runs[i])) {
                problem = "not RAM";
            }
        }
        VHP_TRACE(exchange->table->tracer, guest_map, nr_runs);
    }
    if (problem) {
        exchange->rejected_messages++;
        VHP_TRACE(exchange->table->tracer, reject, problem);
    }
}

/* Collects runs, from frame *@next on, until the message is full. */
static uint32_t collect_changes(VhpExchange *exchange, Message *msg,
                                uint64_t *next)
{
    uint32_t nr_runs = 0, count = 0;
    uint64_t end = 0;
    Run *run = NULL;

    for (const VhpView *view = vhp_table_view_from(exchange->table, *next);
         view; view = vhp_table_view_after(exchange->table, view)) {
        for (*next = MAX(*next, view->first); *next < view->first + view->count;
             ++*next) {
            VhpFrame *frame = &view->frames[*next - view->first];
            uint8_t state = vhp_frame_apparent_host(frame);

            if (!vhp_block_chunk_of(view->block, frame)->untold) {
                *next += VHP_CHUNK_FRAMES - 1 -
                         (frame - view->block->frames) % VHP_CHUNK_FRAMES;
                continue;
            }
            if (state == frame->told) {
                continue;
            }
            if (!run || end != *next || run->state != state ||
                count == UINT32_MAX) {
                if (nr_runs == VIRTIO_HUGEPAGE_MAX_RUNS) {
                    return nr_runs;
                }
                run = &msg->runs[nr_runs++];
                *run = (Run){ .first = GUINT64_TO_LE(*next), .state = state };
                count = 0;
            }
            count++;
            run->count = GUINT32_TO_LE(count);
            end = *next + 1;
            frame->told = state;
        }
        *next = view->first + view->count;
    }
    return nr_runs;
}

/* The flags that hold until the next message */
static uint16_t standing_flags(const VhpExchange *exchange)
{
    bool no_heat = exchange->session.heat_on_demand && !exchange->wants_heat;
    VhpLevel level =
        exchange->session.level ? exchange->level : VHP_LEVEL_AMPLE;

    /* Even a starved VM is told PROMOTING, since the device goes on trying. */
    return (exchange->context->inhibited ? 0 :
                                           VIRTIO_HUGEPAGE_MAP_F_PROMOTING) |
           (exchange->ample ? VIRTIO_HUGEPAGE_MAP_F_AMPLE : 0) |
           (level >= VHP_LEVEL_SAVING ? VIRTIO_HUGEPAGE_MAP_F_SAVING : 0) |
           (level == VHP_LEVEL_SHORT ? VIRTIO_HUGEPAGE_MAP_F_SHORT : 0) |
           (no_heat ? VIRTIO_HUGEPAGE_MAP_F_NO_HEAT : 0);
}

static void note_all_told(VhpExchange *exchange)
{
    VHP_FOREACH_BLOCK(block, exchange->table) {
        for (size_t i = 0; i < vhp_block_nr_chunks(block); i++) {
            block->chunks[i].untold = false;
        }
    }
}

bool vhp_exchange_tell(VhpExchange *exchange, GQueue *messages, unsigned room)
{
    uint16_t standing = standing_flags(exchange);
    uint64_t next = 0;

    if (!exchange->session.active || !room) {
        return false;
    }
    while (room--) {
        Message msg = { 0 };
        uint32_t nr_runs = collect_changes(exchange, &msg, &next);
        uint16_t flags =
            (exchange->owes_reset ? VIRTIO_HUGEPAGE_MAP_F_RESET : 0) | standing;

        if (!nr_runs && !exchange->owes_reset &&
            standing == exchange->told_flags) {
            note_all_told(exchange);
            return false;
        }
        msg.header.type = GUINT16_TO_LE(VIRTIO_HUGEPAGE_MSG_MAP);
        msg.header.flags = GUINT16_TO_LE(flags);
        msg.header.nr_runs = GUINT32_TO_LE(nr_runs);
        g_queue_push_tail(messages, g_bytes_new(&msg, message_size(nr_runs)));
        exchange->owes_reset = false;
        exchange->told_flags = standing;
        VHP_TRACE(exchange->table->tracer, host_map, nr_runs, flags);
    }
    return true;
}
