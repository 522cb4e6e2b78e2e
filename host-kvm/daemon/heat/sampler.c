/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "heat/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "host.h"
#include "virtio_hugepage_link.h"

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SHARED_MEMORY (UINT64_C(1) << 61)
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)
#define PAGEMAP_PFN ((UINT64_C(1) << 55) - 1)

#define MAX_PAGES_PER_FRAME 512
/* A frame of base pages is judged by one page from each of so many slices. */
#define SLICES 16

/* The use of a merged page, or of the zero page, may be anybody's. */
static bool is_own(uint64_t entry)
{
    return (entry & PAGEMAP_PRESENT) &&
           (entry & (PAGEMAP_EXCLUSIVE | PAGEMAP_SHARED_MEMORY));
}

static bool is_huge(const uint64_t *entries, size_t pages)
{
    uint64_t first = entries[0] & PAGEMAP_PFN;

    for (size_t i = 0; i < pages; i++) {
        if (!is_own(entries[i]) || (entries[i] & PAGEMAP_PFN) != first + i) {
            return false;
        }
    }
    return !(first & (pages - 1));
}

static bool sample_frame(const VhpSampler *sampler, const uint64_t *entries,
                         size_t pages, bool *used, GError **error)
{
    /* The kernel tracks a huge page by its first page alone. */
    size_t slice = is_huge(entries, pages) ? pages : MAX(pages / SLICES, 1);

    *used = false;
    for (size_t i = 0; i < pages; i++) {
        if (!is_own(entries[i])) {
            continue;
        }
        if (!(entries[i] & PAGEMAP_PFN)) {
            return vhp_fail(error, "page frame numbers are hidden: "
                                   "CAP_SYS_ADMIN is needed");
        }
        *used |=
            sampler->ops->was_used(sampler->tracker, entries[i] & PAGEMAP_PFN);
        i |= slice - 1;
    }
    return true;
}

static bool sample_window(const VhpSampler *sampler, int pagemap,
                          const VhpLinkWindow *window, bool *used,
                          GError **error)
{
    uint64_t entries[MAX_PAGES_PER_FRAME];
    size_t pages = VHP_FRAME_BYTES / getpagesize();
    ssize_t size = (ssize_t)(pages * sizeof(*entries));
    off_t offset = (off_t)(window->address / getpagesize() * sizeof(*entries));

    for (uint64_t i = 0; i < window->count; i++, offset += size) {
        if (pread(pagemap, entries, size, offset) != size) {
            return vhp_fail(error, "its pagemap does not cover its layout");
        }
        if (!sample_frame(sampler, entries, pages, &used[i], error)) {
            return false;
        }
    }
    return true;
}

bool vhp_sample_process(const VhpSampler *sampler, pid_t pid,
                        uint64_t start_time, const GArray *windows, bool *used,
                        GError **error)
{
    g_autofree char *name = g_strdup_printf("proc/%d/pagemap", pid);
    g_autofree char *path = g_build_filename(sampler->root, name, NULL);
    int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = true;

    if (pagemap < 0) {
        return vhp_fail(error, "%s: %s", path, g_strerror(errno));
    }
    /* The descriptor is tied to one process, which must be the peer still. */
    if (vhp_process_start_time(sampler->root, pid) != start_time) {
        ok = vhp_fail(error, "its process has ended");
    }
    for (guint i = 0; ok && i < windows->len; i++) {
        const VhpLinkWindow *window = &g_array_index(windows, VhpLinkWindow, i);

        ok = sample_window(sampler, pagemap, window, used, error);
        used += window->count;
    }
    close(pagemap);
    return ok;
}
