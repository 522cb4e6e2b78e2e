/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Idle page tracking: a physical page stays marked idle until it is used. */
#include "tracker.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SHARED_MEMORY (UINT64_C(1) << 61)
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)
#define PAGEMAP_PFN ((UINT64_C(1) << 55) - 1)

#define MAX_PAGES_PER_FRAME 512
/* A frame of base pages is judged by one page from each of so many slices. */
#define SLICES 16

typedef struct Idle {
    const char *root;
    int bitmap;
    uint64_t samples; /* it picks the frame that stands for a region */
} Idle;

static void *idle_open(const VhpTrackerSetup *setup, GError **error)
{
    g_autofree char *path =
        g_build_filename(setup->root, "sys/kernel/mm/page_idle/bitmap", NULL);
    Idle idle = { setup->root, open(path, O_RDWR | O_CLOEXEC), 0 };

    if (idle.bitmap < 0) {
        g_set_error(error, VHP_ERROR, 0, "%s: %s", path, g_strerror(errno));
        return NULL;
    }
    return g_memdup2(&idle, sizeof(idle));
}

/* It also marks the page idle again. */
static bool was_used(const Idle *idle, uint64_t pfn)
{
    off_t offset = (off_t)(pfn / 64 * sizeof(uint64_t));
    uint64_t bit = UINT64_C(1) << pfn % 64, word;

    /* A page that cannot be tracked must not pass for cold. */
    if (pread(idle->bitmap, &word, sizeof(word), offset) != sizeof(word) ||
        pwrite(idle->bitmap, &bit, sizeof(bit), offset) != sizeof(bit)) {
        return true;
    }
    return !(word & bit);
}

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

/* Returns what is wrong, or NULL. */
static const char *check_frame(const Idle *idle, int pagemap, uint64_t address,
                               guint8 *hit)
{
    uint64_t entries[MAX_PAGES_PER_FRAME];
    size_t pages = VHP_FRAME_BYTES / getpagesize(), slice;
    ssize_t size = (ssize_t)(pages * sizeof(*entries));

    if (pread(pagemap, entries, size,
              (off_t)(address / getpagesize() * sizeof(*entries))) != size) {
        return "its pagemap does not cover its layout";
    }
    /* The kernel tracks a huge page by its first page alone. */
    slice = is_huge(entries, pages) ? pages : MAX(pages / SLICES, 1);
    for (size_t i = 0; i < pages; i++) {
        if (!is_own(entries[i])) {
            continue;
        }
        if (!(entries[i] & PAGEMAP_PFN)) {
            return "page frame numbers are hidden: CAP_SYS_ADMIN is needed";
        }
        *hit |= was_used(idle, entries[i] & PAGEMAP_PFN);
        i |= slice - 1;
    }
    return NULL;
}

/* Checks one frame, and marks the next sample's: unmarked, it reads as used. */
static const char *check_region(const Idle *idle, int pagemap, uint64_t address,
                                uint64_t frames, guint8 *hit)
{
    uint64_t now = address + idle->samples % frames * VHP_FRAME_BYTES;
    uint64_t next = address + (idle->samples + 1) % frames * VHP_FRAME_BYTES;
    const char *wrong = check_frame(idle, pagemap, now, hit);
    guint8 unused = 0;

    return wrong || next == now ? wrong :
                                  check_frame(idle, pagemap, next, &unused);
}

static void sample_target(const Idle *idle, VhpTarget *target)
{
    g_autofree char *name = g_strdup_printf("proc/%d/pagemap", target->pid);
    g_autofree char *path = g_build_filename(idle->root, name, NULL);
    int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    guint8 *hit = target->hits->data;

    if (pagemap < 0) {
        target->error = g_strdup_printf("%s: %s", path, g_strerror(errno));
        return;
    }
    for (guint i = 0; i < target->windows->len; i++) {
        const VhpLinkWindow *window =
            &g_array_index(target->windows, VhpLinkWindow, i);

        for (uint64_t at = 0; at < window->count && !target->error;
             at += target->grain) {
            target->error = g_strdup(check_region(
                idle, pagemap, window->address + at * VHP_FRAME_BYTES,
                MIN(target->grain, window->count - at), hit++));
        }
    }
    close(pagemap);
}

static bool idle_sample(void *tracker, VhpSample *sample, GError **error)
{
    Idle *idle = tracker;

    for (guint i = 0; i < sample->targets->len; i++) {
        VhpTarget *target = sample->targets->pdata[i];

        if (target->grain) {
            sample_target(idle, target);
        }
    }
    idle->samples++;
    return true;
}

static void idle_close(void *tracker)
{
    close(((Idle *)tracker)->bitmap);
    g_free(tracker);
}

const VhpTrackerOps vhp_idle_page_tracker = {
    .name = "idle-pages",
    .max_regions = 131072,
    .checks = 1,
    .open = idle_open,
    .sample = idle_sample,
    .close = idle_close,
};
