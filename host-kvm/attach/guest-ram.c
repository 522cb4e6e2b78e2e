/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "guest-ram.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "lib/procfs.h"
#include "lib/text.h"

/* Beyond these, a process could make us allocate without bounds. */
#define MAX_BACKENDS 256
#define MAX_RAM_BYTES (UINT64_C(4) << 40)

#define BACKEND(layout, i) (&g_array_index((layout)->backends, VhpBackend, i))

/* The process may swap the file at any time, so check before really opening. */
static int open_if_shared_memory(const char *path, const VhpRamMapping *mapping)
{
    int handle = open(path, O_PATH | O_CLOEXEC), fd = -1;
    g_autofree char *checked = g_strdup_printf("/proc/self/fd/%d", handle);
    struct statfs system;
    struct statx file;

    if (handle < 0) {
        return -1;
    }
    if (!statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
               STATX_TYPE | STATX_INO, &file) &&
        S_ISREG(file.stx_mode) && file.stx_ino == mapping->inode &&
        makedev(file.stx_dev_major, file.stx_dev_minor) == mapping->device &&
        !fstatfs(handle, &system) && system.f_type == TMPFS_MAGIC) {
        fd = open(checked, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    close(handle);
    return fd;
}

static int open_backing_file(pid_t pid, const VhpRamMapping *mapping)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/fd", pid);
    g_autoptr(GDir) descriptors = g_dir_open(folder, 0, NULL);
    const char *number;
    int fd = -1;

    while (fd < 0 && descriptors && (number = g_dir_read_name(descriptors))) {
        g_autofree char *path = g_build_filename(folder, number, NULL);

        fd = open_if_shared_memory(path, mapping);
    }
    return fd;
}

static void clear_owner(void *data)
{
    const VhpRamOwner *owner = data;

    if (owner->fd >= 0) {
        close(owner->fd);
    }
}

static void release_owner(void *owner)
{
    g_rc_box_release_full(owner, clear_owner);
}

static VhpRamOwner *owner_for(pid_t pid, const VhpRamMapping *mapping,
                              const VhpLayout *old)
{
    VhpRamOwner *owner;

    for (guint i = 0; old && i < old->backends->len; i++) {
        owner = BACKEND(old, i)->owner;
        if (owner->mapping.start == mapping->start &&
            owner->mapping.usage.size == mapping->usage.size &&
            owner->mapping.device == mapping->device &&
            owner->mapping.inode == mapping->inode) {
            owner->mapping = *mapping;
            return g_rc_box_acquire(owner);
        }
    }
    owner = g_rc_box_new(VhpRamOwner);
    owner->mapping = *mapping;
    owner->fd = mapping->shared ? open_backing_file(pid, mapping) : -1;
    return owner;
}

static VhpBackend backend_of(VhpRamOwner *owner)
{
    const VhpRamMapping *mapping = &owner->mapping;
    /* Stock QEMU may map a file at any page boundary. */
    bool out_of_step =
        mapping->inode && (mapping->start - mapping->offset) % VHP_FRAME_BYTES;

    return (VhpBackend){
        .owner = owner,
        .host = GSIZE_TO_POINTER(mapping->start),
        .size = mapping->usage.size,
        .hugetlb = mapping->hugetlb,
        .shared = mapping->shared,
        .merge_allowed = mapping->usage.mergeable,
        .starts_mergeable = mapping->usage.mergeable,
        .obstacle = mapping->usage.obstacle ?:
                        out_of_step         ? VHP_OBSTACLE_OUT_OF_STEP :
                                              VHP_OBSTACLE_NONE,
    };
}

VhpLayout *vhp_guest_ram_read(pid_t pid, const VhpQemuArgs *args,
                              const VhpLayout *old)
{
    g_autofree char *smaps = vhp_procfs_read("/", NULL, "proc/%d/smaps", pid);
    g_autofree char *mounts =
        vhp_procfs_read("/", NULL, "proc/%d/mountinfo", pid);
    g_autoptr(GArray) found = NULL;
    VhpLayout *layout;
    uint64_t address = 0;

    if (!smaps) {
        return NULL;
    }
    found = vhp_mappings_find_ram(smaps, mounts ?: "", args);
    layout = vhp_layout_new(VHP_FRAME_SHIFT, release_owner);
    for (guint i = 0; i < MIN(found->len, MAX_BACKENDS); i++) {
        const VhpRamMapping *mapping = &g_array_index(found, VhpRamMapping, i);
        VhpBackend backend;

        if (address + mapping->usage.size > MAX_RAM_BYTES) {
            continue;
        }
        backend = backend_of(owner_for(pid, mapping, old));
        /* Keep the two addresses congruent, as a VMM does for huge pages. */
        address += (mapping->start - address) % VHP_FRAME_BYTES;
        vhp_layout_add_backend(layout, &backend);
        vhp_layout_add_range(layout, address, backend.size, backend.host);
        address += backend.size;
        address += -address % VHP_FRAME_BYTES;
    }
    return layout;
}

const VhpRamOwner *vhp_guest_ram_owner_at(const VhpLayout *layout,
                                          const uint8_t *address)
{
    for (guint i = 0; i < layout->backends->len; i++) {
        const VhpBackend *backend = BACKEND(layout, i);

        if ((uintptr_t)address - (uintptr_t)backend->host < backend->size) {
            return backend->owner;
        }
    }
    return NULL;
}

bool vhp_guest_ram_forbids_thp(const VhpLayout *layout)
{
    for (guint i = 0; i < layout->backends->len; i++) {
        const VhpRamOwner *owner = BACKEND(layout, i)->owner;

        if (!owner->mapping.no_thp) {
            return false;
        }
    }
    return layout->backends->len;
}
