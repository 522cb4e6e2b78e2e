/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows KVM's memory slots, userfaultfd, and what devices pin. */
#include <linux/kvm.h>
#include <linux/userfaultfd.h>
#include <linux/vfio.h>
#include <linux/vhost.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#include "carrier.h"
#include "gate.h"
#include "interpose.h"
#include "lib/procfs.h"
#include "thread.h"

/*
 * The build host's headers may lack these. The first starts as its older form
 * does.
 */
#define KVM_SET_SLOT_2 _IOW(KVMIO, 0x49, uint8_t[160])
#define IOMMUFD_MAP _IO(';', 0x85)
#define IOMMUFD_UNMAP _IO(';', 0x86)
#define IOMMUFD_MAP_FILE _IO(';', 0x8f)
/* Where their arguments have the length, in 64-bit words */
#define IOMMUFD_MAP_LENGTH 3
#define IOMMUFD_UNMAP_LENGTH 2

/* The upper half of a slot's number is its address space, such as SMM's. */
#define SLOT_SPACE_SHIFT 16

static void note_slot(const struct kvm_userspace_memory_region *region)
{
    VhpSlot slot = {
        .id = region->slot,
        .address = region->guest_phys_addr,
        .size = region->memory_size,
        .host = GSIZE_TO_POINTER(region->userspace_addr),
        .read_only = region->flags & KVM_MEM_READONLY,
        .dirty_logging = region->flags & KVM_MEM_LOG_DIRTY_PAGES,
    };
    const VhpRamBlock *block;
    bool fits, in_ram;
    VhpRamMap *map;

    if (slot.id >> SLOT_SPACE_SHIFT) {
        return;
    }
    map = &vhp_gate_lock()->map;
    fits = vhp_ram_set_slot(map, slot);
    vhp_gate_note_change();
    block = vhp_ram_find(map, slot.host, slot.size);
    in_ram = block && vhp_ram_is_guest_ram(map, block);
    vhp_gate_unlock();
    if (!fits) {
        vhp_gate_stand_down("the VM has over 2,048 memory slots");
    } else if (in_ram) {
        vhp_carrier_start();
    }
}

/* Returns whether the block in @range was marked before. */
static bool mark_userfault(const struct uffdio_range *range, bool marked)
{
    VhpRamMap *map = &vhp_gate_lock()->map;
    VhpRamBlock *block;
    bool before = false;

    /*
     * Once one block is marked, the engine touches no page, so there is nothing
     * to wait for. That matters, since no thread serves faults yet.
     */
    if (marked && !vhp_ram_is_incoming(map)) {
        vhp_gate_await_engine();
    }
    block = vhp_ram_find(map, GSIZE_TO_POINTER(range->start), range->len);
    if (block) {
        before = block->userfault;
        block->userfault = marked;
        vhp_gate_note_change();
    }
    vhp_gate_unlock();
    return before;
}

/* The range in which a request makes faults wait for QEMU, or NULL */
static const struct uffdio_range *range_to_trap(uint32_t request,
                                                const void *argument)
{
    const struct uffdio_register *watch = argument;
    const struct uffdio_writeprotect *protect = argument;

    /* Registering for write faults traps none until pages are protected. */
    if (request == UFFDIO_REGISTER && watch &&
        watch->mode != UFFDIO_REGISTER_MODE_WP) {
        return &watch->range;
    }
    if (request == UFFDIO_WRITEPROTECT && protect &&
        protect->mode & UFFDIO_WRITEPROTECT_MODE_WP) {
        return &protect->range;
    }
    return NULL;
}

static void note_dma(uint64_t mapped, uint64_t unmapped)
{
    VhpShared *shared = vhp_gate_lock();
    bool was_pinned = shared->pinned_bytes;

    shared->pinned_bytes += mapped;
    shared->pinned_bytes -= MIN(unmapped, shared->pinned_bytes);
    if (was_pinned != !!shared->pinned_bytes) {
        vhp_gate_note_change();
    }
    vhp_gate_unlock();
}

/* A reset of the PCI bus has the same number, and no flags. */
static void note_vfio_map(const struct vfio_iommu_type1_dma_map *map)
{
    if (map->flags & VFIO_DMA_MAP_FLAG_READ) {
        note_dma(map->size, 0);
    }
}

/* A query of a virtual GPU's display has the same number, and is longer. */
static void note_vfio_unmap(const struct vfio_iommu_type1_dma_unmap *unmap)
{
    if (unmap->argsz < sizeof(struct vfio_device_gfx_plane_info)) {
        note_dma(0, unmap->size);
    }
}

/* Call it only after success, which proves that @argument is readable. */
static void note_success(uint32_t request, const void *argument)
{
    switch (request) {
    case KVM_SET_USER_MEMORY_REGION:
    case KVM_SET_SLOT_2:
        note_slot(argument);
        break;
    case UFFDIO_UNREGISTER:
        mark_userfault(argument, false);
        break;
    case VFIO_IOMMU_MAP_DMA:
        note_vfio_map(argument);
        break;
    case VFIO_IOMMU_UNMAP_DMA:
        note_vfio_unmap(argument);
        break;
    case IOMMUFD_MAP:
    case IOMMUFD_MAP_FILE:
        note_dma(((const uint64_t *)argument)[IOMMUFD_MAP_LENGTH], 0);
        break;
    case IOMMUFD_UNMAP:
        note_dma(0, ((const uint64_t *)argument)[IOMMUFD_UNMAP_LENGTH]);
        break;
    case VHOST_VDPA_SET_STATUS:
        /* vDPA maps and unmaps with write(), so we never see it unpin. */
        vhp_gate_lock()->vdpa = true;
        vhp_gate_note_change();
        vhp_gate_unlock();
        break;
    case KVM_MEMORY_ENCRYPT_OP:
        /* Without an argument, the request only probes the host. */
        if (argument) {
            vhp_gate_stand_down("the guest is confidential");
        }
        break;
    case VHP_PAGEMAP_SCAN:
        vhp_gate_stand_down("the VM has the virtio-hugepage device");
        break;
    default:
        break;
    }
}

/*
 * A fault of the engine's in a trapped range would wait for the very thread
 * that sets the trap. So the engine must have stopped before the call.
 */
static int set_trap(int fd, unsigned long request, void *argument,
                    const struct uffdio_range *range)
{
    bool was_marked = mark_userfault(range, true);
    int ret = VHP_NEXT(ioctl)(fd, request, argument);

    if (ret < 0 && !was_marked) {
        mark_userfault(range, false);
    }
    return ret;
}

/* Other requests take no lock, and nor does any KVM_RUN after the first. */
VHP_EXPORT int ioctl(int fd, unsigned long request, ...)
{
    const struct uffdio_range *range;
    va_list arguments;
    void *argument;
    int ret;

    va_start(arguments, request);
    argument = va_arg(arguments, void *);
    va_end(arguments);

    if (!vhp_is_watched()) {
        return VHP_NEXT(ioctl)(fd, request, argument);
    }
    range = range_to_trap(request, argument);
    if (range) {
        return set_trap(fd, request, argument, range);
    }
    if (request == KVM_RUN) {
        vhp_carrier_note_vcpu_run();
    }
    ret = VHP_NEXT(ioctl)(fd, request, argument);
    if (ret >= 0) {
        VHP_KEEP_ERRNO();

        note_success(request, argument);
    }
    return ret;
}
