/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Fuzzes the launcher's end of the port. An input is a series of steps, each a
 * byte for its kind, a 16-bit size and so many bytes.
 */
#include "fuzz.h"
#include "guest-port.h"
#include "machine.h"

typedef enum Step {
    STEP_BYTES,
    /* Well framed and in sequence, which mutation would rarely hit upon */
    STEP_HELLO = VH_PORT_HELLO,
    STEP_MESSAGE = VH_PORT_MESSAGE,
    STEP_ALIVE = VH_PORT_ALIVE,
    STEP_END = VH_PORT_END,
    STEP_ROUND, /* after as many milliseconds as the size says */
    STEP_READ,
    STEP_HANG_UP,
    NR_STEPS,
} Step;

typedef struct Rig {
    FuzzMachine *machine;
    VhpGuestPort host;
    VhpPort guest;
    VhpRound round;
    int64_t now_ms;
} Rig;

static void run_round(Rig *rig)
{
    VhpExchange *exchange = &rig->machine->exchange;
    VhpRound *round = &rig->round;

    vhp_guest_port_before_round(&rig->host, round, rig->now_ms);
    g_assert(round->inputs.session.active || !round->from_driver.length);
    vhp_exchange_begin_session(exchange, &round->inputs.session);
    for (GList *item = round->from_driver.head; item; item = item->next) {
        vhp_exchange_note_first_report(exchange, item->data);
        vhp_exchange_receive(exchange, item->data);
    }
    vhp_queue_clear(&round->from_driver);
    vhp_exchange_tell(exchange, &round->to_driver, round->driver_room);
    vhp_guest_port_after_round(&rig->host, round, rig->now_ms);
}

static void deliver(Rig *rig)
{
    GByteArray *unsent = rig->guest.unsent;
    size_t size =
        MIN(unsent->len, vhp_guest_port_room(&rig->host, &rig->round));

    if (size) {
        vhp_guest_port_receive(&rig->host, &rig->round, unsent->data, size,
                               rig->now_ms);
        g_byte_array_remove_range(unsent, 0, size);
    }
}

/* Whatever it was sent, the host sends whole packets and nothing else. */
static void read_answers(Rig *rig)
{
    GByteArray *answers = rig->host.port.unsent;
    unsigned lines = 0;
    VhpPacket packet;

    for (guint i = 0; i < answers->len; i++) {
        lines += answers->data[i] == '\n';
    }
    g_byte_array_append(rig->guest.received, answers->data, answers->len);
    g_byte_array_set_size(answers, 0);
    for (; lines; lines--) {
        g_assert(vhp_port_next(&rig->guest, &packet));
        g_assert(packet.type == VH_PORT_MESSAGE || packet.type == VH_PORT_END ||
                 packet.type == VH_PORT_PING);
    }
    g_assert(!rig->guest.received->len);
}

/* Returns how many of the bytes it has used. */
static size_t take_step(Rig *rig, Step step, size_t size, const uint8_t *bytes,
                        size_t left)
{
    size_t used = MIN(size, left);

    switch (step) {
    case STEP_BYTES:
        g_byte_array_append(rig->guest.unsent, bytes, used);
        return used;
    case STEP_ROUND:
        rig->now_ms += (int64_t)size;
        run_round(rig);
        return 0;
    case STEP_READ:
        read_answers(rig);
        return 0;
    case STEP_HANG_UP:
        vhp_guest_port_forget_connection(&rig->host, &rig->round);
        return 0;
    default:
        if (step == STEP_HELLO) {
            vhp_port_set_session(&rig->guest, rig->guest.session + 1);
        }
        vhp_port_send(&rig->guest, step, bytes, used);
        return used;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Rig rig = { .machine = fuzz_machine_new(),
                .host.frame_shift = FAKE_FRAME_SHIFT };
    const uint8_t *end = data + size;

    vhp_port_init(&rig.host.port);
    vhp_port_init(&rig.guest);
    while (end - data >= 3) {
        data += 3 + take_step(&rig, data[0] % NR_STEPS, data[1] | data[2] << 8,
                              data + 3, end - data - 3);
        deliver(&rig);
        g_assert(rig.round.from_driver.length <= VHP_PORT_DEPTH);
        g_assert(rig.host.port.unsent->len <= VHP_PORT_ROUND_BYTES);
        g_assert(rig.host.port.received->len <=
                 VHP_PORT_ROUND_BYTES + VHP_PORT_MAX_LINE);
    }
    read_answers(&rig);
    vhp_queue_clear(&rig.round.from_driver);
    vhp_port_clear(&rig.host.port);
    vhp_port_clear(&rig.guest);
    fuzz_machine_free(rig.machine);
    return 0;
}
