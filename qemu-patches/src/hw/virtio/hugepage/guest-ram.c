/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: finds guest RAM among QEMU's memory regions */
#include "qemu/osdep.h"
#include "qemu/rcu.h"
#include "system/hostmem.h"
#include "compat.h"
#include "engine/linux/backing-file.h"
#include "guest-ram.h"

typedef struct Survey {
    VhpLayout *layout;
    GSList *pmem_backends;
} Survey;

/* Only the device knows that its backend is persistent memory. */
static int note_pmem_backend(Object *device, void *opaque)
{
    Survey *survey = opaque;

    if (object_dynamic_cast(device, "nvdimm") ||
        g_str_has_prefix(object_get_typename(device), "virtio-pmem")) {
        survey->pmem_backends =
            g_slist_prepend(survey->pmem_backends,
                            object_property_get_link(device, "memdev", NULL));
    }
    return 0;
}

/* Returns NULL for video RAM, flash, and a backend behind a PCI BAR. */
static HostMemoryBackend *main_memory_backend(MemoryRegion *mr)
{
    DeviceMemoryState *hotplug = current_machine->device_memory;
    MemoryRegion *container = mr->container;

    if (!memory_region_is_ram(mr) || memory_region_is_rom(mr)) {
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

    if (!backend.hugetlb) {
        backend.obstacle = vhp_file_obstacle(
            qemu_ram_get_fd(rb), backend.shared, qemu_ram_get_fd_offset(rb),
            BIT_ULL(layout->frame_shift));
    }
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

static int add_section(VHP_CONST MemoryRegionSection *section, void *opaque)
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
    Survey *survey = opaque;
    VhpLayout *layout = survey->layout;
    MemoryRegion *mr = (MemoryRegion *)region;
    HostMemoryBackend *owner = main_memory_backend(mr);
    MemoryRegionSection section = {
        .mr = mr,
        .size = length,
        .offset_within_region = offset,
        .offset_within_address_space = int128_get64(start),
    };

    if (!owner || g_slist_find(survey->pmem_backends, owner)) {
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
    Survey survey = { vhp_layout_new(frame_shift, release_region) };

    object_child_foreach(machine_get_container("peripheral"), note_pmem_backend,
                         &survey);
    object_child_foreach(machine_get_container("peripheral-anon"),
                         note_pmem_backend, &survey);

    RCU_READ_LOCK_GUARD();
    flatview_for_each_range(address_space_to_flatview(&address_space_memory),
                            add_range, &survey);
    g_slist_free(survey.pmem_backends);
    return survey.layout;
}
