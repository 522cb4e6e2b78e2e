/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Virtio huge page device: config space, queues and life cycle */
#include "qemu/osdep.h"
#include "hw/boards.h"
#include "migration/vmstate.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "qemu/iov.h"
#include "qemu/main-loop.h"
#include "qemu/module.h"
#include "standard-headers/linux/virtio_hugepage.h"
#include "standard-headers/linux/virtio_ids.h"
#include "system/replay.h"
#include "device.h"
#include "orphan.h"
#include "trace.h"

#define QUEUE_SIZE 64
#define MESSAGE_SIZE sizeof(struct virtio_hugepage_msg)
/* Lower IDs are other devices', and Linux binds no higher one over PCI. */
#define MIN_VIRTIO_ID (VIRTIO_ID_GPIO + 1)
#define MAX_VIRTIO_ID 63

static VirtIOHugepage *the_device;

VirtIOHugepage *virtio_hugepage_find(void)
{
    return the_device;
}

/* Not with virtio_error(): a guest could fill the host's log that way. */
static void refuse(VirtIOHugepage *vh, VirtQueue *vq, VirtQueueElement *elem,
                   const char *why)
{
    trace_virtio_hugepage_reject(why);
    vhp_engine_count_bad_buffer(vh->engine);
    virtqueue_push(vq, elem, 0);
}

static void dump(const char *queue, const void *message, size_t size)
{
    if (trace_event_get_state_backends(TRACE_VIRTIO_HUGEPAGE_DUMP)) {
        g_autoptr(GString) hex = qemu_hexdump_line(NULL, message, size, 16, 0);

        trace_virtio_hugepage_dump(queue, hex->str);
    }
}

static bool send_host_map(VirtIOHugepage *vh)
{
    g_autofree VirtQueueElement *elem = NULL;
    g_autoptr(GBytes) message = NULL;
    const void *data;
    size_t size;

    if (vhp_engine_has_mail(vh->engine, VHP_PEER_DRIVER)) {
        elem = virtqueue_pop(vh->host_vq, sizeof(*elem));
    }
    if (!elem) {
        return false;
    }
    if (elem->out_num || iov_size(elem->in_sg, elem->in_num) < MESSAGE_SIZE) {
        refuse(vh, vh->host_vq, elem,
               "a host queue buffer must be 4096 writable bytes");
        return true;
    }
    message = vhp_engine_take(vh->engine, VHP_PEER_DRIVER);
    data = g_bytes_get_data(message, &size);
    dump("host", data, size);
    iov_from_buf(elem->in_sg, elem->in_num, 0, data, size);
    virtqueue_push(vh->host_vq, elem, size);
    return true;
}

/* While the worker is behind, buffers stay queued: that is the rate limit. */
static bool receive_guest_map(VirtIOHugepage *vh)
{
    g_autofree VirtQueueElement *elem = NULL;
    void *copy;
    size_t size;

    if (vhp_engine_has_room(vh->engine, VHP_PEER_DRIVER)) {
        elem = virtqueue_pop(vh->guest_vq, sizeof(*elem));
    }
    if (!elem) {
        return false;
    }
    if (elem->in_num) {
        refuse(vh, vh->guest_vq, elem,
               "a guest queue buffer must not be writable");
        return true;
    }
    /* The message may be about memory that was plugged a moment ago. */
    if (vhp_engine_layout(vh->engine)->has_sparse_backend) {
        vhp_engine_refresh_layout(vh->engine);
    }
    copy = g_malloc(MESSAGE_SIZE);
    size = iov_to_buf(elem->out_sg, elem->out_num, 0, copy, MESSAGE_SIZE);
    dump("guest", copy, size);
    vhp_engine_post(vh->engine, VHP_PEER_DRIVER, g_bytes_new_take(copy, size));
    virtqueue_push(vh->guest_vq, elem, 0);
    return true;
}

static void run_queue(VirtIOHugepage *vh, VirtQueue *vq,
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

static void run_queues(void *opaque)
{
    VirtIOHugepage *vh = opaque;

    /* A stopped VM's memory may have been saved already. */
    if (vh->exchanging && VIRTIO_DEVICE(vh)->vm_running) {
        run_queue(vh, vh->host_vq, send_host_map);
        run_queue(vh, vh->guest_vq, receive_guest_map);
    }
}

static void handle_kick(VirtIODevice *vdev, VirtQueue *vq)
{
    run_queues(vdev);
}

static void after_round(void *opaque)
{
    VirtIOHugepage *vh = opaque;

    qemu_bh_schedule(vh->queues_bh);
    if (vh->link) {
        vhp_link_update(vh->link);
    }
}

static bool may_exchange(VirtIOHugepage *vh, uint8_t status)
{
    return status & VIRTIO_CONFIG_S_DRIVER_OK &&
           !(status & VIRTIO_CONFIG_S_FAILED) &&
           vh->frame_shift == vhp_engine_frame_shift(vh->engine);
}

static void new_session(VirtIOHugepage *vh, uint8_t status)
{
    bool heat =
        virtio_vdev_has_feature(VIRTIO_DEVICE(vh), VIRTIO_HUGEPAGE_F_HEAT);

    vh->exchanging = may_exchange(vh, status);
    trace_virtio_hugepage_session(vh->frame_shift, vh->exchanging, heat);
    vhp_engine_new_session(vh->engine, vh->frame_shift, vh->exchanging, heat);
}

static void virtio_hugepage_set_status(VirtIODevice *vdev, uint8_t status)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(vdev);

    if (!vh->engine) {
        return;
    }
    if (may_exchange(vh, status) != vh->exchanging) {
        new_session(vh, status);
    }
    /* This is also how we learn that the VM runs again. */
    qemu_bh_schedule(vh->queues_bh);
}

static void virtio_hugepage_reset(VirtIODevice *vdev)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(vdev);

    vh->guest_can_eject = true;
    vh->frame_shift = 0;
    if (vh->engine) {
        new_session(vh, 0);
    }
}

static void virtio_hugepage_get_config(VirtIODevice *vdev, uint8_t *data)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(vdev);
    struct virtio_hugepage_config config = {
        .magic = cpu_to_le32(VIRTIO_HUGEPAGE_MAGIC),
        .version = cpu_to_le32(VIRTIO_HUGEPAGE_VERSION),
        .frame_sizes = cpu_to_le64(BIT_ULL(vhp_engine_frame_shift(vh->engine))),
        .frame_shift = cpu_to_le32(vh->frame_shift),
    };

    memcpy(data, &config, sizeof(config));
}

static void virtio_hugepage_set_config(VirtIODevice *vdev, const uint8_t *data)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(vdev);

    if (!(vdev->status & VIRTIO_CONFIG_S_DRIVER_OK)) {
        vh->frame_shift = ldl_le_p(
            data + offsetof(struct virtio_hugepage_config, frame_shift));
        new_session(vh, vdev->status);
    }
}

static uint64_t virtio_hugepage_get_features(VirtIODevice *vdev,
                                             uint64_t features, Error **errp)
{
    virtio_add_feature(&features, VIRTIO_HUGEPAGE_F_HEAT);
    return features;
}

static int virtio_hugepage_post_load(VirtIODevice *vdev)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(vdev);

    vhp_engine_note_ram_history(vh->engine);
    new_session(vh, vdev->status);
    return 0;
}

static bool may_realize(VirtIOHugepage *vh, Error **errp)
{
    if (the_device) {
        error_setg(errp, "a VM can have only one virtio-hugepage device");
        return false;
    }
    if (current_machine->cgs) {
        error_setg(errp, "virtio-hugepage cannot serve a confidential guest");
        return false;
    }
    if (replay_mode != REPLAY_MODE_NONE) {
        error_setg(errp, "virtio-hugepage does not support record/replay");
        return false;
    }
    if (vh->virtio_id < MIN_VIRTIO_ID || vh->virtio_id > MAX_VIRTIO_ID) {
        error_setg(errp, "'virtio-id' must be from %d to %d", MIN_VIRTIO_ID,
                   MAX_VIRTIO_ID);
        return false;
    }
    return !qemu_chr_fe_backend_connected(&vh->chr) ||
           vhp_link_check(&vh->chr, errp);
}

static void virtio_hugepage_realize(DeviceState *dev, Error **errp)
{
    VirtIODevice *vdev = VIRTIO_DEVICE(dev);
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(dev);

    if (!may_realize(vh, errp)) {
        return;
    }
    virtio_init(vdev, VIRTIO_ID_HUGEPAGE,
                sizeof(struct virtio_hugepage_config));
    vdev->device_id = vh->virtio_id;
    vh->host_vq = virtio_add_queue(vdev, QUEUE_SIZE, handle_kick);
    vh->guest_vq = virtio_add_queue(vdev, QUEUE_SIZE, handle_kick);
    vh->queues_bh = virtio_bh_new_guarded(dev, run_queues, vh);

    vhp_orphan_disconnect();
    vh->engine = vhp_engine_attach(&vh->settings);
    if (dev->hotplugged) {
        vhp_engine_note_ram_history(vh->engine);
    }
    vhp_engine_on_round(vh->engine, after_round, vh);
    if (qemu_chr_fe_backend_connected(&vh->chr)) {
        vh->link = vhp_link_new(&vh->chr, vh->engine);
    }
    the_device = vh;
}

/* The transport, or a bridge above it, may be what device_del was given. */
static bool host_asked_for_unplug(DeviceState *dev)
{
    for (BusState *bus = qdev_get_parent_bus(dev); bus && bus->parent;
         bus = qdev_get_parent_bus(bus->parent)) {
        if (bus->parent->pending_deleted_event) {
            return true;
        }
    }
    return false;
}

static void virtio_hugepage_unrealize(DeviceState *dev)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(dev);
    VhpEngine *engine = g_steal_pointer(&vh->engine);
    bool ejected = vh->guest_can_eject && !host_asked_for_unplug(dev);

    the_device = NULL;
    vh->exchanging = false;
    g_clear_pointer(&vh->link, vhp_link_free);
    vhp_engine_detach(engine, !ejected);
    if (ejected && qemu_chr_fe_backend_connected(&vh->chr)) {
        vhp_orphan_connect(engine, &vh->chr);
    }
    qemu_bh_delete(vh->queues_bh);
    virtio_delete_queue(vh->host_vq);
    virtio_delete_queue(vh->guest_vq);
    virtio_cleanup(VIRTIO_DEVICE(dev));
}

static const VMStateDescription vmstate_virtio_hugepage_device = {
    .name = "virtio-hugepage-device",
    .version_id = 1,
    .minimum_version_id = 1,
    /* clang-format off */
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(frame_shift, VirtIOHugepage),
        VMSTATE_END_OF_LIST()
    },
    /* clang-format on */
};

static const VMStateDescription vmstate_virtio_hugepage = {
    .name = "virtio-hugepage",
    .version_id = 1,
    .minimum_version_id = 1,
    /* clang-format off */
    .fields = (const VMStateField[]) {
        VMSTATE_VIRTIO_DEVICE,
        VMSTATE_END_OF_LIST()
    },
    /* clang-format on */
};

static void virtio_hugepage_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);
    VirtioDeviceClass *vdc = VIRTIO_DEVICE_CLASS(klass);

    virtio_hugepage_set_props(dc);
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
    dc->vmsd = &vmstate_virtio_hugepage;
    vdc->realize = virtio_hugepage_realize;
    vdc->unrealize = virtio_hugepage_unrealize;
    vdc->get_config = virtio_hugepage_get_config;
    vdc->set_config = virtio_hugepage_set_config;
    vdc->get_features = virtio_hugepage_get_features;
    vdc->set_status = virtio_hugepage_set_status;
    vdc->reset = virtio_hugepage_reset;
    vdc->vmsd = &vmstate_virtio_hugepage_device;
    vdc->post_load = virtio_hugepage_post_load;
}

static const TypeInfo virtio_hugepage_types[] = {
    {
        .name = TYPE_VIRTIO_HUGEPAGE,
        .parent = TYPE_VIRTIO_DEVICE,
        .instance_size = sizeof(VirtIOHugepage),
        .class_init = virtio_hugepage_class_init,
    },
};

DEFINE_TYPES(virtio_hugepage_types)
