/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Virtio huge page device: config space and life cycle
 *
 * The device is the guest's way to the engine (engine/engine.h), which does all
 * the work on a thread of its own (carrier.h). It is "exchanging" from
 * DRIVER_OK until a reset, if the driver chose the host's frame size. Each
 * change of that starts a new session, in which both sides send their whole
 * maps again.
 *
 * Everything here runs under the BQL.
 */
#include "qemu/osdep.h"
#include "migration/vmstate.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "qemu/main-loop.h"
#include "qemu/module.h"
#include "standard-headers/linux/virtio_hugepage.h"
#include "standard-headers/linux/virtio_ids.h"
#include "system/replay.h"
#include "device.h"
/* series: link */
#include "orphan.h"
/* series: end */
#include "props.h"
/* series: maps */
#include "queues.h"
/* series: end */
#include "trace.h"

/*
 * Late releases of 10.0 give every queue this size, whatever a device asks for,
 * and 11.1 loads no queue that is larger than its own.
 */
#define QUEUE_SIZE VIRTQUEUE_MAX_SIZE
/* Lower IDs are other devices', and Linux binds no higher one over PCI. */
#define MIN_VIRTIO_ID (VIRTIO_ID_GPIO + 1)
#define MAX_VIRTIO_ID 63
/* In the specification, which is ahead of virtio_ids.h */
#define LAST_ASSIGNED_VIRTIO_ID 49

static VirtIOHugepage *the_device;

VirtIOHugepage *virtio_hugepage_find(void)
{
    return the_device;
}

static void virtio_hugepage_handle_kick(VirtIODevice *vdev, VirtQueue *vq)
{
    /* series: maps */
    virtio_hugepage_run_queues(VIRTIO_HUGEPAGE(vdev));
    /* series: end */
}

static void virtio_hugepage_queues_bh(void *opaque)
{
    /* series: maps */
    virtio_hugepage_run_queues(opaque);
    /* series: end */
}

static void virtio_hugepage_after_round(void *opaque)
{
    VirtIOHugepage *vh = opaque;

    qemu_bh_schedule(vh->queues_bh);
    /* series: link */
    if (vh->link) {
        vhp_link_update(vh->link);
    }
    /* series: end */
}

static bool virtio_hugepage_may_exchange(VirtIOHugepage *vh, uint8_t status)
{
    return status & VIRTIO_CONFIG_S_DRIVER_OK &&
           !(status & VIRTIO_CONFIG_S_FAILED) &&
           vh->frame_shift == vhp_carrier_frame_shift(vh->carrier);
}

static void virtio_hugepage_new_session(VirtIOHugepage *vh, uint8_t status)
{
    VirtIODevice *vdev = VIRTIO_DEVICE(vh);
    VhpSession session = {
        .frame_shift = vh->frame_shift,
        .active = virtio_hugepage_may_exchange(vh, status),
        .heat = virtio_vdev_has_feature(vdev, VIRTIO_HUGEPAGE_F_HEAT),
        .heat_on_demand =
            virtio_vdev_has_feature(vdev, VIRTIO_HUGEPAGE_F_HEAT_ON_DEMAND),
        .level = virtio_vdev_has_feature(vdev, VIRTIO_HUGEPAGE_F_LEVEL),
    };

    vh->exchanging = session.active;
    trace_virtio_hugepage_session(vh->frame_shift, session.active,
                                  session.heat);
    vhp_carrier_new_session(vh->carrier, session);
}

static VHP_STATUS_RESULT virtio_hugepage_set_status(VirtIODevice *vdev,
                                                    uint8_t status)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(vdev);

    if (!vh->carrier) {
        return VHP_STATUS_OK;
    }
    if (virtio_hugepage_may_exchange(vh, status) != vh->exchanging) {
        virtio_hugepage_new_session(vh, status);
    }
    /* This is also how we learn that the VM runs again. */
    qemu_bh_schedule(vh->queues_bh);
    return VHP_STATUS_OK;
}

static void virtio_hugepage_reset(VirtIODevice *vdev)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(vdev);

    vh->guest_can_eject = true;
    vh->frame_shift = 0;
    if (vh->carrier) {
        virtio_hugepage_new_session(vh, 0);
    }
}

static void virtio_hugepage_get_config(VirtIODevice *vdev, uint8_t *data)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(vdev);
    struct virtio_hugepage_config config = {
        .magic = cpu_to_le32(VIRTIO_HUGEPAGE_MAGIC),
        .version = cpu_to_le32(VIRTIO_HUGEPAGE_VERSION),
        .frame_sizes =
            cpu_to_le64(BIT_ULL(vhp_carrier_frame_shift(vh->carrier))),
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
        virtio_hugepage_new_session(vh, vdev->status);
    }
}

static uint64_t virtio_hugepage_get_features(VirtIODevice *vdev,
                                             uint64_t features, Error **errp)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(vdev);

    /* This is no error, because the host's side works without a driver. */
    if (!virtio_has_feature(features, VIRTIO_F_VERSION_1)) {
        warn_report("no driver can use virtio-hugepage on a legacy transport: "
                    "add -global virtio-mmio.force-legacy=false");
        vh->settings.legacy_transport = true;
        vhp_carrier_set_settings(vh->carrier, &vh->settings);
    }
    virtio_add_feature(&features, VIRTIO_HUGEPAGE_F_HEAT);
    virtio_add_feature(&features, VIRTIO_HUGEPAGE_F_HEAT_ON_DEMAND);
    virtio_add_feature(&features, VIRTIO_HUGEPAGE_F_LEVEL);
    return features;
}

static int virtio_hugepage_post_load(VirtIODevice *vdev)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(vdev);

    vhp_carrier_note_ram_history(vh->carrier);
    virtio_hugepage_new_session(vh, vdev->status);
    return 0;
}

static bool virtio_hugepage_may_realize(VirtIOHugepage *vh, Error **errp)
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
    if (vh->virtio_id <= LAST_ASSIGNED_VIRTIO_ID) {
        warn_report("virtio-id=%u is assigned to another kind of device, whose "
                    "driver may bind to this one",
                    vh->virtio_id);
    }
    /* series: link */
    if (qemu_chr_fe_backend_connected(&vh->chr)) {
        return vhp_link_check(&vh->chr, errp);
    }
    if (vh->settings.weight != VIRTIO_HUGEPAGE_DEFAULT_WEIGHT) {
        warn_report("virtio-hugepage's weight has no effect without a chardev "
                    "to virtio-hugepaged");
    }
    /* series: end */
    return true;
}

static void virtio_hugepage_realize(DeviceState *dev, Error **errp)
{
    VirtIODevice *vdev = VIRTIO_DEVICE(dev);
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(dev);

    if (!virtio_hugepage_may_realize(vh, errp)) {
        return;
    }
    virtio_init(vdev, VIRTIO_ID_HUGEPAGE,
                sizeof(struct virtio_hugepage_config));
    vdev->device_id = vh->virtio_id;
    vh->host_vq =
        virtio_add_queue(vdev, QUEUE_SIZE, virtio_hugepage_handle_kick);
    vh->guest_vq =
        virtio_add_queue(vdev, QUEUE_SIZE, virtio_hugepage_handle_kick);
    vh->queues_bh = virtio_bh_new_guarded(dev, virtio_hugepage_queues_bh, vh);

    /* series: link */
    vhp_orphan_disconnect();
    /* series: end */
    vh->carrier = vhp_carrier_attach(&vh->settings);
    if (dev->hotplugged) {
        vhp_carrier_note_ram_history(vh->carrier);
    }
    vhp_carrier_on_round(vh->carrier, virtio_hugepage_after_round, vh);
    /* series: link */
    if (qemu_chr_fe_backend_connected(&vh->chr)) {
        vh->link = vhp_link_new(&vh->chr, vh->carrier);
    }
    /* series: end */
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
    VhpCarrier *carrier = g_steal_pointer(&vh->carrier);
    bool ejected = vh->guest_can_eject && !host_asked_for_unplug(dev);

    the_device = NULL;
    vh->exchanging = false;
    /* series: link */
    g_clear_pointer(&vh->link, vhp_link_free);
    /* series: end */
    vhp_carrier_detach(carrier, !ejected);
    /* series: link */
    if (ejected && qemu_chr_fe_backend_connected(&vh->chr)) {
        vhp_orphan_connect(carrier, &vh->chr);
    }
    /* series: end */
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

static void virtio_hugepage_class_init(ObjectClass *klass, VHP_CONST void *data)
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
