/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/pagemap.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <glib.h>

#include "engine/linux/pages.h"
#include "lib/procfs.h"

/* The PAGEMAP_SCAN ioctl, which the build host's headers may not have yet */
typedef struct ScanRegion {
    uint64_t start;
    uint64_t end;
    uint64_t categories;
} ScanRegion;

typedef struct ScanRequest {
    uint64_t size;
    uint64_t flags;
    uint64_t start;
    uint64_t end;
    uint64_t walk_end;
    uint64_t regions;
    uint64_t max_regions;
    uint64_t max_pages;
    uint64_t inverted;
    uint64_t all_of;
    uint64_t any_of;
    uint64_t returned;
} ScanRequest;

G_STATIC_ASSERT(_IOC_SIZE(VHP_PAGEMAP_SCAN) == sizeof(ScanRequest));

#define SCAN_PRESENT (1 << 3)
#define SCAN_SWAPPED (1 << 4)
#define SCAN_ZERO_PAGE (1 << 5)
#define SCAN_HUGE (1 << 6)
#define SCAN_REGIONS 256

/* In the entries that read() gives */
#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_EXCLUSIVE (UINT64_C(1) << 56)

int vhp_pagemap_open(const char *process, char **reason)
{
    g_autofree char *path = g_strdup_printf("/%s/pagemap", process);
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0) {
        *reason =
            g_strdup_printf("cannot open %s: %s", path, g_strerror(errno));
    } else if (!vhp_procfs_can_scan(fd)) {
        *reason = g_strdup("the host kernel lacks PAGEMAP_SCAN (Linux 6.7)");
        close(fd);
        fd = -1;
    }
    return fd;
}

/* @from and @to are offsets from the first frame. */
static void note_region(VhpFrame *frames, size_t frame_size, size_t from,
                        size_t to, uint64_t categories)
{
    bool huge = categories & SCAN_HUGE && categories & SCAN_PRESENT;
    VhpFrame *frame = &frames[from / frame_size];
    int page_shift = __builtin_ctzl(vhp_page_size());

    /* The huge zero page takes no memory, so it counts as a hole. */
    if (huge && categories & SCAN_ZERO_PAGE) {
        return;
    }
    for (size_t end = (from | (frame_size - 1)) + 1; from < to;
         end += frame_size, frame++) {
        size_t stop = MIN(to, end);
        size_t pages = (stop - from) >> page_shift;

        frame->host = huge ? VHP_HOST_HUGE : VHP_HOST_BASE;
        if (!(categories & SCAN_PRESENT)) {
            frame->swapped_pages += pages;
        } else if (categories & SCAN_ZERO_PAGE) {
            frame->zero_pages += pages;
        } else {
            frame->mapped_pages += pages;
        }
        from = stop;
    }
}

int vhp_pagemap_scan(int pagemap, uint8_t *start, size_t frame_size,
                     VhpFrame *frames, size_t count)
{
    ScanRegion regions[SCAN_REGIONS];
    uintptr_t base = (uintptr_t)start;
    ScanRequest request = {
        .size = sizeof(request),
        .start = base,
        .end = base + count * frame_size,
        .regions = (uintptr_t)regions,
        .max_regions = G_N_ELEMENTS(regions),
        .any_of = SCAN_PRESENT | SCAN_SWAPPED,
        .returned = SCAN_PRESENT | SCAN_ZERO_PAGE | SCAN_HUGE,
    };

    for (size_t i = 0; i < count; i++) {
        frames[i].host = VHP_HOST_UNBACKED;
        frames[i].mapped_pages = frames[i].zero_pages = 0;
        frames[i].swapped_pages = 0;
    }
    while (request.start < request.end) {
        int found = ioctl(pagemap, VHP_PAGEMAP_SCAN, &request);

        if (found < 0) {
            return -errno;
        }
        for (int i = 0; i < found; i++) {
            note_region(frames, frame_size, regions[i].start - base,
                        regions[i].end - base, regions[i].categories);
        }
        request.start = request.walk_end;
    }
    return 0;
}

bool vhp_pagemap_holds_merged(int pagemap, uint8_t *start, size_t frame_size,
                              const VhpFrame *frame)
{
    size_t pages = frame_size / vhp_page_size(), shared = 0;
    size_t first = (uintptr_t)start / vhp_page_size();
    uint64_t entries[VHP_MAX_FRAME_PAGES];

    /* In most frames that KSM has merged, the first few pages tell. */
    for (size_t at = 0, count = pages / 16; at < pages;
         at += count, count = pages - at) {
        ssize_t size = (ssize_t)(count * sizeof(*entries));

        if (pread(pagemap, entries, size,
                  (off_t)((first + at) * sizeof(*entries))) != size) {
            return true;
        }
        for (size_t i = 0; i < count; i++) {
            shared += (entries[i] & (ENTRY_PRESENT | ENTRY_EXCLUSIVE)) ==
                      ENTRY_PRESENT;
        }
        /* No child inherits guest RAM, so any other shared page is KSM's. */
        if (shared > frame->zero_pages) {
            return true;
        }
    }
    return false;
}

bool vhp_pagemap_misreads_zero_page(int pagemap, size_t frame_size)
{
    uint8_t *scratch = vhp_pages_map_frame(frame_size);
    VhpFrame frame = { 0 };

    if (!scratch) {
        return true;
    }
    vhp_pages_advise(scratch, frame_size, VHP_ADVICE_ALLOW_THP);
    vhp_pages_populate(scratch, 1, false);
    vhp_pagemap_scan(pagemap, scratch, frame_size, &frame, 1);
    vhp_pages_unmap_frame(scratch, frame_size);
    return frame.host == VHP_HOST_HUGE;
}

void vhp_pagemap_locate(pid_t pid, uint8_t *start, size_t frame_size,
                        VhpFrame *frames, size_t count, uint8_t *last_node)
{
    void *pages[VHP_SCAN_BATCH];
    int nodes[VHP_SCAN_BATCH];

    g_assert(count <= VHP_SCAN_BATCH);
    for (size_t i = 0; i < count; i++) {
        pages[i] = start + i * frame_size;
    }
    if (syscall(SYS_move_pages, pid, count, pages, NULL, nodes, 0)) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (nodes[i] == -EFAULT && frames[i].host == VHP_HOST_HUGE) {
            frames[i].host = VHP_HOST_UNBACKED;
            frames[i].mapped_pages = 0;
        }
        if (nodes[i] >= 0 && nodes[i] < VHP_LINK_MAX_NODES) {
            *last_node = nodes[i];
        }
        frames[i].node = *last_node;
    }
}
