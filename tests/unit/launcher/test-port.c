/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The host's end of the port, against a guest that loses bytes, floods or falls
 * silent */
#include <string.h>

#include "guest-port.h"
#include "port-socket.h"

#define FRAME_SHIFT 21

typedef struct Rig {
    VhpGuestPort host;
    VhpPort guest;
    VhpRound round;
} Rig;

static void greet(Rig *rig, uint32_t frame_shift)
{
    struct vh_port_hello hello = { .frame_shift = GUINT32_TO_LE(frame_shift) };

    vhp_port_set_session(&rig->guest, rig->guest.session + 1);
    vhp_port_send(&rig->guest, VH_PORT_HELLO, &hello, sizeof(hello));
}

/* In pieces of random size, for as long as the host takes them */
static void deliver(Rig *rig)
{
    GByteArray *unsent = rig->guest.unsent;
    size_t room;

    while ((room = MIN(unsent->len,
                       vhp_guest_port_room(&rig->host, &rig->round)))) {
        size_t size = g_test_rand_int_range(1, (int)room + 1);

        vhp_guest_port_receive(&rig->host, &rig->round, unsent->data, size, 0);
        g_byte_array_remove_range(unsent, 0, size);
    }
}

static void set_up(Rig *rig, const void *unused)
{
    rig->host.frame_shift = FRAME_SHIFT;
    vhp_port_init(&rig->host.port);
    vhp_port_init(&rig->guest);
    greet(rig, FRAME_SHIFT);
    deliver(rig);
    g_assert_true(rig->round.inputs.session.active);
}

static void tear_down(Rig *rig, const void *unused)
{
    vhp_queue_clear(&rig->round.from_driver);
    vhp_port_clear(&rig->host.port);
    vhp_port_clear(&rig->guest);
}

/* Returns the type of the last packet that the guest has been sent, or 0. */
static unsigned last_answer(Rig *rig)
{
    GByteArray *answers = rig->host.port.unsent;
    VhpPacket packet;
    unsigned type = 0;

    g_byte_array_append(rig->guest.received, answers->data, answers->len);
    g_byte_array_set_size(answers, 0);
    while (vhp_port_next(&rig->guest, &packet)) {
        g_assert_cmpuint(packet.session, ==, rig->guest.session);
        type = packet.type;
    }
    return type;
}

static void assert_told_of_the_end(Rig *rig)
{
    g_assert_false(rig->round.inputs.session.active);
    g_assert_cmpuint(last_answer(rig), ==, VH_PORT_END);
}

static void test_a_flood_arrives_whole_and_in_portions(Rig *rig,
                                                       const void *unused)
{
    uint8_t body[VHP_PORT_MAX_BODY];
    unsigned arrived = 0;

    for (unsigned i = 0; i < 200; i++) {
        memset(body, (int)i, sizeof(body));
        vhp_port_send(&rig->guest, VH_PORT_MESSAGE, body,
                      i % 2 ? sizeof(body) : i + 1);
    }
    for (unsigned rounds = 0; rounds < 200; rounds++) {
        deliver(rig);
        g_assert_cmpuint(rig->round.from_driver.length, <=, VHP_PORT_DEPTH);
        for (GList *item = rig->round.from_driver.head; item;
             item = item->next, arrived++) {
            size_t size;
            const void *message = g_bytes_get_data(item->data, &size);

            memset(body, (int)arrived, sizeof(body));
            g_assert_cmpmem(message, size, body,
                            arrived % 2 ? sizeof(body) : arrived + 1);
        }
        vhp_queue_clear(&rig->round.from_driver);
        vhp_guest_port_after_round(&rig->host, &rig->round, 0);
    }
    g_assert_cmpuint(arrived, ==, 200);
}

static void test_a_lost_tail_ends_the_session(Rig *rig, const void *unused)
{
    static const uint8_t body[100];

    for (int i = 0; i < 200; i++) {
        GByteArray *unsent = rig->guest.unsent;

        vhp_port_send(&rig->guest, VH_PORT_MESSAGE, body, sizeof(body));
        g_byte_array_set_size(unsent,
                              g_test_rand_int_range(0, (int)unsent->len));
        vhp_port_send(&rig->guest, VH_PORT_MESSAGE, body, sizeof(body));
        deliver(rig);
        g_assert_cmpuint(rig->round.from_driver.length, ==, 0);
        assert_told_of_the_end(rig);

        greet(rig, FRAME_SHIFT);
        deliver(rig);
        g_assert_true(rig->round.inputs.session.active);
    }
}

static void test_silence_ends_the_session(Rig *rig, const void *unused)
{
    int64_t now_ms = VH_PORT_SILENCE_MS;

    g_assert_cmpuint(last_answer(rig), ==, VH_PORT_PING);
    vhp_guest_port_before_round(&rig->host, &rig->round, now_ms++);
    g_assert_cmpuint(last_answer(rig), ==, 0);
    g_assert_cmpint(vhp_guest_port_due_ms(&rig->host), ==, INT64_MAX);

    vhp_guest_port_before_round(&rig->host, &rig->round, now_ms);
    g_assert_cmpuint(last_answer(rig), ==, VH_PORT_PING);
    now_ms += VH_PORT_SILENCE_MS;
    g_assert_cmpint(vhp_guest_port_due_ms(&rig->host), ==, now_ms);
    vhp_guest_port_before_round(&rig->host, &rig->round, now_ms - 1);
    g_assert_true(rig->round.inputs.session.active);

    vhp_guest_port_before_round(&rig->host, &rig->round, now_ms);
    vhp_port_send(&rig->guest, VH_PORT_ALIVE, NULL, 0);
    deliver(rig);
    assert_told_of_the_end(rig);
    g_assert_cmpuint(rig->round.inputs.bad_buffers, ==, 0);
}

static void test_part_of_a_packet_is_no_silence(Rig *rig, const void *unused)
{
    int64_t now_ms = INT64_C(2) * VH_PORT_SILENCE_MS;

    vhp_guest_port_receive(&rig->host, &rig->round, ">AAAA", 5, now_ms);
    vhp_guest_port_before_round(&rig->host, &rig->round, now_ms);
    g_assert_true(rig->round.inputs.session.active);
}

static void test_a_backlog_is_no_silence(Rig *rig, const void *unused)
{
    for (int i = 0; i < VHP_PORT_DEPTH; i++) {
        vhp_port_send(&rig->guest, VH_PORT_MESSAGE, "message", 7);
    }
    deliver(rig);
    vhp_guest_port_before_round(&rig->host, &rig->round,
                                INT64_C(2) * VH_PORT_SILENCE_MS);
    g_assert_true(rig->round.inputs.session.active);
    g_assert_cmpuint(rig->round.from_driver.length, ==, VHP_PORT_DEPTH);
}

static void test_another_frame_size_is_not_heard(Rig *rig, const void *unused)
{
    greet(rig, 25);
    vhp_port_send(&rig->guest, VH_PORT_MESSAGE, "map", 3);
    deliver(rig);
    g_assert_false(rig->round.inputs.session.active);
    g_assert_cmpuint(rig->round.inputs.session.frame_shift, ==, 25);
    g_assert_cmpuint(rig->round.from_driver.length, ==, 0);
}

/* Returns the socket's path, "" for a port that is of no use, or NULL for no
 * port. */
static char *socket_of(const char *words)
{
    g_autofree char *line = g_strdelimit(g_strdup(words), " ", '\0');
    g_autoptr(VhpQemuArgs) args = vhp_qemu_args_new(line, strlen(words), NULL);
    VhpPortSocket port = { 0 };

    if (!vhp_port_socket_find(&port, args)) {
        return g_strdup("");
    }
    return port.exists ? g_strdup(port.stream.address.sun_path) : NULL;
}

#define PORT "-device virtserialport,chardev=c,name=" VH_PORT_NAME

static void test_command_lines(void)
{
    static const char *const cases[][2] = {
        { "-chardev socket,id=c,path=/a,,b,server=on,wait=off " PORT, "/a,b" },
        { "-chardev socket,id=d,path=/no,server=on -chardev socket,path=/a,id=c,server=yes "
          "-device {\"driver\":\"virtserialport\",\"chardev\":\"c\",\"name\":\"" VH_PORT_NAME
          "\"}",
          "/a" },
        { "-chardev socket,id=c,path=/a " PORT, "" },
        { "-chardev socket,id=c,host=localhost,port=1,server=on " PORT, "" },
        { "-chardev socket,id=c,fd=999,server=on " PORT, "" },
        { PORT, "" },
        { "-chardev socket,id=c,path=/a,server=on " PORT "1", NULL },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = socket_of(cases[i][0]);

        g_assert_cmpstr(path, ==, cases[i][1]);
    }
}

#define ADD(name, test)                                                        \
    g_test_add("/port/" name, Rig, NULL, set_up, test, tear_down)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD("flood", test_a_flood_arrives_whole_and_in_portions);
    ADD("lost-tail", test_a_lost_tail_ends_the_session);
    ADD("silence", test_silence_ends_the_session);
    ADD("part-of-a-packet", test_part_of_a_packet_is_no_silence);
    ADD("backlog", test_a_backlog_is_no_silence);
    ADD("frame-size", test_another_frame_size_is_not_heard);
    g_test_add_func("/port/command-lines", test_command_lines);
    return g_test_run();
}
