/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Virtio huge page device: PCI transport */
#include "qemu/osdep.h"
#include "hw/virtio/virtio-pci.h"
#include "qemu/module.h"
#include "standard-headers/linux/virtio_hugepage.h"
#include "state.h"

#define TYPE_VIRTIO_HUGEPAGE_PCI "virtio-hugepage-pci-base"
OBJECT_DECLARE_SIMPLE_TYPE(VirtIOHugepagePCI, VIRTIO_HUGEPAGE_PCI)

struct VirtIOHugepagePCI {
    VirtIOPCIProxy parent_obj;
    VirtIOHugepage vdev;
};

static const Property virtio_hugepage_pci_properties[] = {
    DEFINE_PROP_BIT("ioeventfd", VirtIOPCIProxy, flags,
                    VIRTIO_PCI_FLAG_USE_IOEVENTFD_BIT, true),
    DEFINE_PROP_UINT32("vectors", VirtIOPCIProxy, nvectors,
                       VIRTIO_HUGEPAGE_VQ_MAX + 1),
};

static void virtio_hugepage_pci_realize(VirtIOPCIProxy *proxy, Error **errp)
{
    VirtIOHugepage *vh = &VIRTIO_HUGEPAGE_PCI(proxy)->vdev;

    virtio_pci_force_virtio_1(proxy);
    qdev_realize(DEVICE(vh), BUS(&proxy->bus), errp);
}

static void virtio_hugepage_pci_class_init(ObjectClass *klass,
                                           VHP_CONST void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "Aligns the guest's huge pages with the host's";
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
    device_class_set_props(dc, virtio_hugepage_pci_properties);
    VIRTIO_PCI_CLASS(klass)->realize = virtio_hugepage_pci_realize;
    PCI_DEVICE_CLASS(klass)->class_id = PCI_CLASS_OTHERS;
}

static void virtio_hugepage_pci_instance_init(Object *obj)
{
    VirtIOHugepage *vh = &VIRTIO_HUGEPAGE_PCI(obj)->vdev;

    virtio_instance_init_common(obj, vh, sizeof(*vh), TYPE_VIRTIO_HUGEPAGE);
}

static const VirtioPCIDeviceTypeInfo virtio_hugepage_pci_info = {
    .base_name = TYPE_VIRTIO_HUGEPAGE_PCI,
    .generic_name = "virtio-hugepage-pci",
    .instance_size = sizeof(VirtIOHugepagePCI),
    .instance_init = virtio_hugepage_pci_instance_init,
    .class_init = virtio_hugepage_pci_class_init,
};

static void virtio_hugepage_pci_register(void)
{
    virtio_pci_types_register(&virtio_hugepage_pci_info);
}

type_init(virtio_hugepage_pci_register)
