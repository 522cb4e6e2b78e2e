/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Idle page tracking: a physical page stays marked idle until it is used. */
#include "tracker.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kernel-page-flags.h>
#include <unistd.h>

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SHARED_MEMORY (UINT64_C(1) << 61)
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)
#define PAGEMAP_PFN ((UINT64_C(1) << 55) - 1)

#define MAX_PAGES_PER_FRAME 512
#define PAGES_PER_WORD 64

/* A page that was marked idle */
typedef struct Mark {
    uint64_t pfn;
    uint32_t look; /* its index in the target */
    uint16_t page; /* its index in the frame */
    uint16_t process;
} Mark;

typedef struct Idle {
    int bitmap;
    int page_flags; /* /proc/kpageflags, or -1 */
    GArray *marks; /* of the sample that is under way */
} Idle;

static int open_below(const char *root, const char *name, int mode)
{
    g_autofree char *path = g_build_filename(root, name, NULL);

    return open(path, mode | O_CLOEXEC);
}

static void *idle_open(const VhpTrackerSetup *setup, GError **error)
{
    Idle idle = { 0 };

    idle.bitmap =
        open_below(setup->root, "sys/kernel/mm/page_idle/bitmap", O_RDWR);
    if (idle.bitmap < 0) {
        g_set_error(error, VHP_ERROR, 0, "cannot use idle page tracking: %s",
                    errno == ENOENT ?
                        "the kernel lacks CONFIG_IDLE_PAGE_TRACKING" :
                        g_strerror(errno));
        return NULL;
    }
    idle.page_flags = open_below(setup->root, "proc/kpageflags", O_RDONLY);
    return g_memdup2(&idle, sizeof(idle));
}

/* All three files are arrays of 64-bit words. */
static bool read_words(int fd, uint64_t first, uint64_t *words, size_t count)
{
    ssize_t size = (ssize_t)(count * sizeof(*words));

    return pread(fd, words, size, (off_t)(first * sizeof(*words))) == size;
}

static uint64_t bit_of(uint64_t pfn)
{
    return UINT64_C(1) << pfn % PAGES_PER_WORD;
}

static uint64_t pages_per_frame(void)
{
    return VHP_FRAME_BYTES / getpagesize();
}

/* The use of a merged page, or of the zero page, may be anybody's. */
static bool is_own(uint64_t entry)
{
    return (entry & PAGEMAP_PRESENT) &&
           (entry & (PAGEMAP_EXCLUSIVE | PAGEMAP_SHARED_MEMORY));
}

/* The kernel tracks a huge page by its first page alone. */
static uint64_t tracked_pfn(const VhpLook *look, uint64_t entry)
{
    uint64_t pfn = entry & PAGEMAP_PFN;

    return look->found & VHP_FOUND_F_HUGE ? pfn & -pages_per_frame() : pfn;
}

/*
 * Adds the pages that stand for a frame: one if it is huge, all for a close
 * look, and otherwise a random slice. Returns what is wrong, or NULL.
 */
static const char *choose_pages(Idle *idle, const VhpProcess *process,
                                Mark mark)
{
    const VhpLook *look = VHP_LOOK(process->target, mark.look);
    uint64_t entries[MAX_PAGES_PER_FRAME];
    size_t first = 0, count = pages_per_frame();

    if (look->found & VHP_FOUND_F_HUGE) {
        count = 1;
    } else if (!(look->asked & VHP_LOOK_F_CLOSE)) {
        count /= VHP_CLOSE_LOOK_COST;
        first = count * g_random_int_range(0, VHP_CLOSE_LOOK_COST);
    }
    if (!read_words(process->pagemap, look->address / getpagesize() + first,
                    entries, count)) {
        return "its pagemap does not cover its layout";
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_own(entries[i])) {
            continue;
        }
        if (!(entries[i] & PAGEMAP_PFN)) {
            return "page frame numbers are hidden: CAP_SYS_ADMIN is needed";
        }
        mark.pfn = tracked_pfn(look, entries[i]);
        mark.page = first + i;
        g_array_append_val(idle->marks, mark);
    }
    return NULL;
}

/* Neighbours that share a word of the bitmap take one write. */
static void write_marks(const Idle *idle)
{
    const Mark *marks = (const Mark *)idle->marks->data;
    uint64_t bits = 0;

    for (guint i = 0; i < idle->marks->len; i++) {
        uint64_t word = marks[i].pfn / PAGES_PER_WORD;

        bits |= bit_of(marks[i].pfn);
        if (i + 1 < idle->marks->len &&
            marks[i + 1].pfn / PAGES_PER_WORD == word) {
            continue;
        }
        /*
         * A page that cannot be marked reads as used, which is the safe side.
         */
        G_GNUC_UNUSED ssize_t written = pwrite(
            idle->bitmap, &bits, sizeof(bits), (off_t)(word * sizeof(bits)));
        bits = 0;
    }
}

static bool idle_start(void *tracker, const GArray *processes,
                       uint32_t window_ms, GError **error)
{
    Idle *idle = tracker;

    idle->marks = g_array_new(false, false, sizeof(Mark));
    for (guint i = 0; i < processes->len; i++) {
        const VhpProcess *process = &g_array_index(processes, VhpProcess, i);
        VhpTarget *target = process->target;

        for (guint j = 0; j < target->looks->len && !target->error; j++) {
            if (VHP_LOOK(target, j)->found) {
                target->error = g_strdup(choose_pages(
                    idle, process, (Mark){ .look = j, .process = i }));
            }
        }
    }
    write_marks(idle);
    return true;
}

/*
 * Whether a page that is not idle shows use of the frame. A page that KSM or
 * compaction has freed meanwhile is not idle either, nor is any but the first
 * page of a large folio.
 */
static bool shows_use(const Idle *idle, const VhpProcess *process,
                      const Mark *mark)
{
    const VhpLook *look = VHP_LOOK(process->target, mark->look);
    uint64_t entry, flags;

    if (read_words(idle->page_flags, mark->pfn, &flags, 1) &&
        flags & UINT64_C(1) << KPF_COMPOUND_TAIL) {
        return false;
    }
    return read_words(process->pagemap,
                      look->address / getpagesize() + mark->page, &entry, 1) &&
           is_own(entry) && tracked_pfn(look, entry) == mark->pfn;
}

static bool idle_finish(void *tracker, const GArray *processes,
                        uint64_t *cpu_ns, GError **error)
{
    Idle *idle = tracker;
    g_autoptr(GArray) marks = g_steal_pointer(&idle->marks);
    uint64_t word = UINT64_MAX, bits = 0;

    for (guint i = 0; i < marks->len; i++) {
        const Mark *mark = &g_array_index(marks, Mark, i);
        const VhpProcess *process =
            &g_array_index(processes, VhpProcess, mark->process);
        VhpLook *look = VHP_LOOK(process->target, mark->look);

        if (look->found & VHP_FOUND_F_USED) {
            continue;
        }
        if (word != mark->pfn / PAGES_PER_WORD) {
            word = mark->pfn / PAGES_PER_WORD;
            bits = read_words(idle->bitmap, word, &bits, 1) ? bits : 0;
        }
        if (!(bits & bit_of(mark->pfn)) && shows_use(idle, process, mark)) {
            look->found |= VHP_FOUND_F_USED;
        }
    }
    return true;
}

static void idle_close(void *tracker)
{
    Idle *idle = tracker;

    close(idle->bitmap);
    if (idle->page_flags >= 0) {
        close(idle->page_flags);
    }
    g_free(idle);
}

const VhpTrackerOps vhp_idle_page_tracker = {
    .name = "idle-pages",
    .open = idle_open,
    .start = idle_start,
    .finish = idle_finish,
    .close = idle_close,
};
