/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The device's link, on a chardev that is two buffers and a carrier that needs
 * no thread. Its timers never fire.
 */
#include "qemu/osdep.h"
#include "chardev/char-socket.h"
#include "qemu/main-loop.h"
#include "system/system.h"
#include "engine/answer.h"
#include "lib/link-codec.h"
#include "link.h"
#include "engine/policy/context.h"
#include "tests/fuzz/ends.h"
#include "tests/fuzz/machine.h"

/* An odd size, so that reads end inside headers and items */
#define READ_SIZE 61

static struct {
    FuzzMachine *machine;
    GQueue answers;
    GByteArray *said;
    IOReadHandler *on_read;
    IOEventHandler *on_event;
    int64_t last_timer_ms;
    bool dropped;
} end;

const char *qemu_name = "device";
QemuUUID qemu_uuid;

int64_t qemu_clock_get_ns(QEMUClockType type)
{
    return 0;
}

void timer_init_full(QEMUTimer *ts, QEMUTimerListGroup *timer_list_group,
                     QEMUClockType type, int scale, int attributes,
                     QEMUTimerCB *cb, void *opaque)
{
}

void timer_mod(QEMUTimer *ts, int64_t expire_time)
{
    /* No daemon can leave a budget behind for more than a day. */
    g_assert(expire_time >= 0 && expire_time <= 86400 * 1000);
    end.last_timer_ms = expire_time;
}

void timer_del(QEMUTimer *ts)
{
}

QEMUBH *qemu_bh_new_full(QEMUBHFunc *cb, void *opaque, const char *name,
                         MemReentrancyGuard *reentrancy_guard)
{
    return NULL;
}

/* The link's one bottom half hangs up. */
void qemu_bh_schedule(QEMUBH *bh)
{
    end.dropped = true;
}

void qemu_bh_cancel(QEMUBH *bh)
{
}

void qemu_bh_delete(QEMUBH *bh)
{
}

Object *object_dynamic_cast(Object *obj, const char *typename)
{
    return obj;
}

Chardev *qemu_chr_fe_get_driver(CharBackend *be)
{
    static SocketChardev socket;

    return &socket.parent;
}

void qemu_chr_fe_set_handlers(CharBackend *b, IOCanReadHandler *fd_can_read,
                              IOReadHandler *fd_read, IOEventHandler *fd_event,
                              BackendChangeHandler *be_change, void *opaque,
                              GMainContext *context, bool set_open)
{
    end.on_read = fd_read;
    end.on_event = fd_event;
}

int qemu_chr_fe_write(CharBackend *be, const uint8_t *buf, int len)
{
    g_assert(!end.dropped);
    g_byte_array_append(end.said, buf, len);
    return len;
}

guint qemu_chr_fe_add_watch(CharBackend *be, GIOCondition cond,
                            FEWatchFunc func, void *user_data)
{
    g_assert_not_reached();
}

bool qemu_chr_fe_backend_open(CharBackend *be)
{
    return false;
}

void qemu_chr_fe_disconnect(CharBackend *be)
{
}

void qemu_chr_fe_accept_input(CharBackend *be)
{
}

void vhp_carrier_set_grant(VhpCarrier *carrier, const VhpGrant *grant)
{
    VhpMemory *memory = &end.machine->memory;
    VhpInputs inputs = { .settings.budget = VHP_LINK_NONE, .grant = *grant };

    vhp_context_note_inputs(&memory->context, &inputs, false);
    vhp_plan_set_limits(&memory->plan, &inputs, &memory->context);
}

bool vhp_carrier_has_room(VhpCarrier *carrier, VhpPeer peer)
{
    return true;
}

void vhp_carrier_post(VhpCarrier *carrier, VhpPeer peer, GBytes *message)
{
    VhpMemory *memory = &end.machine->memory;
    GBytes *answer;

    vhp_receive_heat(&memory->table, &memory->context, message);
    answer = vhp_answer_query(&memory->table, &memory->plan, &memory->context,
                              message);
    if (answer) {
        g_queue_push_tail(&end.answers, answer);
    }
    g_bytes_unref(message);
}

GBytes *vhp_carrier_take(VhpCarrier *carrier, VhpPeer peer)
{
    return g_queue_pop_head(&end.answers);
}

bool vhp_carrier_status(VhpCarrier *carrier, VhpStatus *status)
{
    *status = (VhpStatus){ .report.frames = FUZZ_FRAMES, .nr_nodes = 1 };
    return true;
}

VhpLayout *vhp_carrier_layout(VhpCarrier *carrier)
{
    return end.machine->memory.table.layout;
}

unsigned vhp_carrier_frame_shift(const VhpCarrier *carrier)
{
    return FAKE_FRAME_SHIFT;
}

static bool begins_with_welcome(const uint8_t *data, size_t size)
{
    VhpLinkWelcome welcome = { 0 };
    VhpMessage message;

    if (vhp_message_parse(&message, data, size) <= size &&
        message.header.type == VHP_LINK_WELCOME) {
        vhp_message_fixed(&message, &welcome);
    }
    return welcome.magic == VHP_LINK_MAGIC && welcome.version;
}

bool fuzz_device_end(const uint8_t *data, size_t size, GByteArray *said)
{
    VhpLink *link = vhp_link_new(NULL, NULL);
    VhpFrame before[FUZZ_FRAMES];
    VhpFrame *frames;

    end.machine = fuzz_machine_new();
    end.said = said;
    end.dropped = false;
    frames = end.machine->frames;
    for (size_t i = 0; i < FUZZ_FRAMES; i++) {
        frames[i].guest = i / 6 % 4;
        before[i] = frames[i];
    }

    end.on_event(link, CHR_EVENT_OPENED);
    for (size_t at = 0; at < size && !end.dropped; at += READ_SIZE) {
        end.on_read(link, data + at, MIN(size - at, READ_SIZE));
        vhp_link_update(link);
    }
    g_assert(!end.dropped || !vhp_link_is_up(link));
    end.on_event(link, CHR_EVENT_CLOSED);
    vhp_link_update(link);
    /* Being turned away must not end the last grant's lease at once. */
    g_assert(begins_with_welcome(data, size) || end.last_timer_ms);

    /* Heat is all that a daemon may write into a frame. */
    for (size_t i = 0; i < FUZZ_FRAMES; i++) {
        g_assert(frames[i].host == before[i].host &&
                 frames[i].guest == before[i].guest &&
                 frames[i].ksm == before[i].ksm);
    }
    vhp_link_free(link);
    fuzz_machine_free(end.machine);
    return !end.dropped;
}
