/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: moves messages between the virtqueues and the mailbox */
#include "qemu/osdep.h"
#include "qemu/cutils.h"
#include "qemu/iov.h"
#include "standard-headers/linux/virtio_hugepage.h"
#include "queues.h"
#include "trace.h"

#define MESSAGE_SIZE sizeof(struct virtio_hugepage_msg)

/* Avoid virtio_error(), with which a guest could fill the host's log. */
static void virtio_hugepage_reject_buffer(VirtIOHugepage *vh, VirtQueue *vq,
                                          VirtQueueElement *elem,
                                          const char *why)
{
    trace_virtio_hugepage_reject(why);
    vhp_carrier_count_bad_buffer(vh->carrier);
    virtqueue_push(vq, elem, 0);
}

static void virtio_hugepage_trace_message(const char *queue,
                                          const void *message, size_t size)
{
    if (trace_event_get_state_backends(TRACE_VIRTIO_HUGEPAGE_DUMP)) {
        g_autoptr(GString) hex = qemu_hexdump_line(NULL, message, size, 16, 0);

        trace_virtio_hugepage_dump(queue, hex->str);
    }
}

static bool virtio_hugepage_send_host_map(VirtIOHugepage *vh)
{
    g_autofree VirtQueueElement *elem = NULL;
    g_autoptr(GBytes) message = NULL;
    const void *data;
    size_t size;

    if (vhp_carrier_has_mail(vh->carrier, VHP_PEER_DRIVER)) {
        elem = virtqueue_pop(vh->host_vq, sizeof(*elem));
    }
    if (!elem) {
        return false;
    }
    if (elem->out_num || iov_size(elem->in_sg, elem->in_num) < MESSAGE_SIZE) {
        virtio_hugepage_reject_buffer(
            vh, vh->host_vq, elem,
            "a host queue buffer must be 4096 writable bytes");
        return true;
    }
    message = vhp_carrier_take(vh->carrier, VHP_PEER_DRIVER);
    data = g_bytes_get_data(message, &size);
    virtio_hugepage_trace_message("host", data, size);
    iov_from_buf(elem->in_sg, elem->in_num, 0, data, size);
    virtqueue_push(vh->host_vq, elem, size);
    return true;
}

/* While the worker is behind, buffers stay queued: that is the rate limit. */
static bool virtio_hugepage_receive_guest_map(VirtIOHugepage *vh)
{
    g_autofree VirtQueueElement *elem = NULL;
    void *copy;
    size_t size;

    if (vhp_carrier_has_room(vh->carrier, VHP_PEER_DRIVER)) {
        elem = virtqueue_pop(vh->guest_vq, sizeof(*elem));
    }
    if (!elem) {
        return false;
    }
    if (elem->in_num) {
        virtio_hugepage_reject_buffer(
            vh, vh->guest_vq, elem,
            "a guest queue buffer must not be writable");
        return true;
    }
    /* The message may be about memory that was plugged a moment ago. */
    if (vhp_carrier_layout(vh->carrier)->has_sparse_backend) {
        vhp_carrier_refresh_layout(vh->carrier);
    }
    copy = g_malloc(MESSAGE_SIZE);
    size = iov_to_buf(elem->out_sg, elem->out_num, 0, copy, MESSAGE_SIZE);
    virtio_hugepage_trace_message("guest", copy, size);
    vhp_carrier_post(vh->carrier, VHP_PEER_DRIVER,
                     g_bytes_new_take(copy, size));
    virtqueue_push(vh->guest_vq, elem, 0);
    return true;
}

static void virtio_hugepage_run_queue(VirtIOHugepage *vh, VirtQueue *vq,
                                      bool (*move_one)(VirtIOHugepage *))
{
    unsigned moved = 0;

    while (moved < VHP_MAILBOX_DEPTH && move_one(vh)) {
        moved++;
    }
    if (moved) {
        virtio_notify(VIRTIO_DEVICE(vh), vq);
    }
}

void virtio_hugepage_run_queues(VirtIOHugepage *vh)
{
    /* A stopped VM's memory may have been saved already. */
    if (vh->exchanging && VIRTIO_DEVICE(vh)->vm_running) {
        virtio_hugepage_run_queue(vh, vh->host_vq,
                                  virtio_hugepage_send_host_map);
        virtio_hugepage_run_queue(vh, vh->guest_vq,
                                  virtio_hugepage_receive_guest_map);
    }
}
