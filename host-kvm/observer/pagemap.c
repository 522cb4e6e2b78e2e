/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pagemap.h"

#include "lib/procfs.h"

/* The build host's headers may not have these yet. */
typedef struct PageRange {
    uint64_t start, end, categories;
} PageRange;

typedef struct Scan {
    uint64_t size, flags, start, end, walk_end, ranges, max_ranges, max_pages;
    uint64_t inverted, all_of, any_of, returned;
} Scan;

G_STATIC_ASSERT(_IOC_SIZE(VHP_PAGEMAP_SCAN) == sizeof(Scan));

#define SCAN_F_WRITE_PROTECT (1 << 0)
#define PAGE_PRESENT (1 << 3)
#define PAGE_SWAPPED (1 << 4)
#define PAGE_ZERO (1 << 5)
#define PAGE_HUGE (1 << 6)
#define RANGES_PER_CALL 512

typedef bool LookFilter(const VhpLook *look);

/* How many looks from @first on pass the filter, and lie next to each other */
static guint run_length(const VhpTarget *target, guint first,
                        LookFilter *filter)
{
    const VhpLook *run = VHP_LOOK(target, first);
    guint count = 0;

    while (first + count < target->looks->len &&
           run[count].address == run->address + count * VHP_FRAME_BYTES &&
           (!filter || filter(&run[count]))) {
        count++;
    }
    return count;
}

static Scan scan_of(const VhpLook *run, guint count)
{
    return (Scan){ .size = sizeof(Scan),
                   .start = run->address,
                   .end = run->address + count * VHP_FRAME_BYTES };
}

static void note_range(VhpLook *run, const PageRange *range)
{
    uint64_t last = (range->end - 1 - run->address) / VHP_FRAME_BYTES;

    for (uint64_t i = (range->start - run->address) / VHP_FRAME_BYTES;
         i <= last; i++) {
        /* A frame that is out of step can have both kinds. */
        bool huge =
            range->categories & PAGE_HUGE && run[i].found != VHP_FOUND_F_SPLIT;

        run[i].found = huge ? VHP_FOUND_F_HUGE : VHP_FOUND_F_SPLIT;
    }
}

static void classify_run(int pagemap, VhpLook *run, guint count)
{
    PageRange ranges[RANGES_PER_CALL];
    Scan scan = scan_of(run, count);
    int found = 0;

    scan.ranges = (uintptr_t)ranges;
    scan.max_ranges = G_N_ELEMENTS(ranges);
    scan.all_of = PAGE_PRESENT | PAGE_ZERO;
    scan.inverted = PAGE_ZERO;
    scan.returned = PAGE_HUGE;
    for (guint i = 0; i < count; i++) {
        run[i].found = 0;
    }
    for (; scan.start < scan.end && found >= 0; scan.start = scan.walk_end) {
        found = ioctl(pagemap, VHP_PAGEMAP_SCAN, &scan);
        for (int i = 0; i < found; i++) {
            note_range(run, &ranges[i]);
        }
    }
    /* Checking page by page is right for any frame, and only slower. */
    for (guint i = 0; i < count && found < 0; i++) {
        run[i].found = VHP_FOUND_F_SPLIT;
    }
}

void vhp_classify_frames(int pagemap, VhpTarget *target)
{
    for (guint i = 0, count; i < target->looks->len; i += count) {
        count = run_length(target, i, NULL);
        classify_run(pagemap, VHP_LOOK(target, i), count);
    }
}

static bool needs_flush(const VhpLook *look)
{
    return look->asked & VHP_LOOK_F_FLUSH && look->found & VHP_FOUND_F_HUGE;
}

/*
 * A CPU sets an accessed bit only on a TLB miss, and neither tracker flushes
 * the TLB when it clears one. A scan that may write-protect pages invalidates
 * its range in KVM first, and KVM then flushes the VM's TLB if it had a mapping
 * there. This scan matches no page, so it changes none of the process's own
 * page tables. The guest's next access costs one fault in KVM.
 */
void vhp_flush_frames(int pagemap, const VhpTarget *target)
{
    for (guint i = 0, count; i < target->looks->len; i += MAX(count, 1)) {
        count = run_length(target, i, needs_flush);
        if (count) {
            Scan scan = scan_of(VHP_LOOK(target, i), count);

            scan.flags = SCAN_F_WRITE_PROTECT;
            scan.all_of = PAGE_PRESENT | PAGE_SWAPPED;
            ioctl(pagemap, VHP_PAGEMAP_SCAN, &scan);
        }
    }
}
