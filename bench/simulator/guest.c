/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "guest.h"

#include "virtio_hugepage.h"

typedef struct virtio_hugepage_msg Message;
typedef struct virtio_hugepage_run Run;

static void post(SimGuest *guest, Message *msg, uint32_t nr_runs)
{
    msg->header.type = GUINT16_TO_LE(VIRTIO_HUGEPAGE_MSG_MAP);
    msg->header.nr_runs = GUINT32_TO_LE(nr_runs);
    g_queue_push_tail(
        &guest->messages,
        g_bytes_new(msg, offsetof(Message, runs) + nr_runs * sizeof(Run)));
}

static void report(SimGuest *guest)
{
    uint32_t nr_runs = 0, count = 0;
    Message msg = { 0 };
    Run *run = NULL;

    for (size_t i = 0; i < guest->nr_frames; i++) {
        SimGuestFrame *frame = &guest->frames[i];
        uint8_t heat = MAX(frame->history, VIRTIO_HUGEPAGE_HEAT_COLD);

        if (frame->state == frame->told_state && heat == frame->told_heat) {
            run = NULL;
            continue;
        }
        if (!run || run->state != frame->state || run->heat != heat) {
            if (nr_runs == VIRTIO_HUGEPAGE_MAX_RUNS) {
                post(guest, &msg, nr_runs);
                nr_runs = 0;
            }
            run = &msg.runs[nr_runs++];
            *run = (Run){ .first = GUINT64_TO_LE(i),
                          .state = frame->state,
                          .heat = heat };
            count = 0;
        }
        count++;
        run->count = GUINT32_TO_LE(count);
        frame->told_state = frame->state;
        frame->told_heat = heat;
    }
    if (nr_runs) {
        post(guest, &msg, nr_runs);
    }
}

void sim_guest_sample(SimGuest *guest, GRand *rand)
{
    for (size_t i = 0; i < guest->nr_frames; i++) {
        SimGuestFrame *frame = &guest->frames[i];

        frame->history = frame->history >> 1 | frame->used << 7;
    }
    for (size_t n = (size_t)(guest->flicker * (double)guest->nr_frames); n;
         n--) {
        guest->frames[g_rand_int_range(rand, 0, (gint32)guest->nr_frames)]
            .history &= 0x7f;
    }
    /* A driver whose buffers are all with the device waits. */
    if (g_queue_is_empty(&guest->messages)) {
        report(guest);
    }
}
