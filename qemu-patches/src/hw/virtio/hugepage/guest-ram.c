/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: finds guest RAM among QEMU's memory regions */
#include "qemu/osdep.h"
#include "exec/address-spaces.h"
#include "exec/memory.h"
#include "hw/boards.h"
#include "qemu/rcu.h"
#include "system/hostmem.h"
#include "guest-ram.h"

/* Not video RAM, flash, persistent memory, or a backend behind a PCI BAR */
static HostMemoryBackend *main_memory_backend(MemoryRegion *mr)
{
    DeviceMemoryState *hotplug = current_machine->device_memory;
    MemoryRegion *container = mr->container;

    if (!memory_region_is_ram(mr) || memory_region_is_rom(mr) ||
        memory_region_is_nonvolatile(mr)) {
        return NULL;
    }
    if (container && container != current_machine->ram &&
        container != get_system_memory() &&
        !(hotplug && container == &hotplug->mr)) {
        return NULL;
    }
    return (HostMemoryBackend *)object_dynamic_cast(memory_region_owner(mr),
                                                    TYPE_MEMORY_BACKEND);
}

static void add_backend(VhpLayout *layout, HostMemoryBackend *owner,
                        MemoryRegion *mr)
{
    RAMBlock *rb = mr->ram_block;
    VhpBackend backend = {
        .owner = mr,
        .host = qemu_ram_get_host_addr(rb),
        .size = qemu_ram_get_used_length(rb),
        .hugetlb = qemu_ram_pagesize(rb) > qemu_real_host_page_size(),
        .shared = qemu_ram_is_shared(rb),
    };

    if (!backend.hugetlb && !backend.shared) {
        backend.merge_allowed = owner->merge;
        /* The machine's mem-merge applies even to a backend with merge=off. */
        backend.starts_mergeable =
            owner->merge ||
            (machine_mem_merge(current_machine) && qemu_ram_get_fd(rb) < 0);
    }
    if (vhp_layout_add_backend(layout, &backend)) {
        memory_region_ref(mr);
    }
}

static int add_section(MemoryRegionSection *section, void *opaque)
{
    uint8_t *host = qemu_ram_get_host_addr(section->mr->ram_block);

    vhp_layout_add_range(opaque, section->offset_within_address_space,
                         int128_get64(section->size),
                         host + section->offset_within_region);
    return 0;
}

static bool add_range(Int128 start, Int128 length, const MemoryRegion *region,
                      hwaddr offset, void *opaque)
{
    VhpLayout *layout = opaque;
    MemoryRegion *mr = (MemoryRegion *)region;
    HostMemoryBackend *owner = main_memory_backend(mr);
    MemoryRegionSection section = {
        .mr = mr,
        .size = length,
        .offset_within_region = offset,
        .offset_within_address_space = int128_get64(start),
    };

    if (!owner) {
        return false;
    }
    add_backend(layout, owner, mr);
    if (memory_region_has_ram_discard_manager(mr)) {
        layout->has_sparse_backend = true;
        ram_discard_manager_replay_populated(
            memory_region_get_ram_discard_manager(mr), &section, add_section,
            layout);
    } else {
        add_section(&section, layout);
    }
    return false;
}

static void release_region(void *mr)
{
    memory_region_unref(mr);
}

VhpLayout *vhp_guest_ram_layout(unsigned frame_shift)
{
    VhpLayout *layout = vhp_layout_new(frame_shift, release_region);

    RCU_READ_LOCK_GUARD();
    flatview_for_each_range(address_space_to_flatview(&address_space_memory),
                            add_range, layout);
    return layout;
}
