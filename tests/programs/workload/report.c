/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "report.h"

#include <stdio.h>
#include <unistd.h>

void print_frames(const Region *region)
{
    int pagemap = pagemap_open("self");

    for (uint64_t page = 0; page < region->pages; page += FRAME_PAGES) {
        uintptr_t address = (uintptr_t)page_words(region, page);
        uint64_t pfn = pagemap_pfn(pagemap, address);

        if (pfn && pagemap_is_huge(pagemap, address)) {
            printf(" %lu", pfn / FRAME_PAGES);
        } else {
            printf(" -");
        }
    }
    close(pagemap);
}

static uint64_t zero_page_pfn(void)
{
    int pagemap = pagemap_open("self");
    uint8_t *blank = map_frames(FRAME_BYTES, MADV_NOHUGEPAGE);
    uint64_t pfn;

    (void)*(volatile uint8_t *)blank;
    pfn = pagemap_pfn(pagemap, (uintptr_t)blank);
    munmap(blank, FRAME_BYTES);
    close(pagemap);
    return pfn;
}

/* A page that a split has replaced with the zero page does not count. */
void print_pages(const Region *region)
{
    int pagemap = pagemap_open("self");
    uint64_t zero_pfn = zero_page_pfn();

    for (uint64_t page = 0; page < region->pages;) {
        unsigned present = 0;

        do {
            uint64_t pfn =
                pagemap_pfn(pagemap, (uintptr_t)page_words(region, page));

            present += pfn && pfn != zero_pfn;
        } while (++page % FRAME_PAGES);
        printf(" %u", present);
    }
    close(pagemap);
}

/*
 * The range's frame if it is huge, else - if its last page is present, else .
 */
static void print_range(int pagemap, uintptr_t address)
{
    if (!pagemap_pfn(pagemap, address + FRAME_BYTES - PAGE_BYTES)) {
        printf(" .");
    } else if (pagemap_is_huge(pagemap, address)) {
        printf(" %lu", pagemap_pfn(pagemap, address) / FRAME_PAGES);
    } else {
        printf(" -");
    }
}

void print_ranges(const char *pid, uintptr_t start, uintptr_t end)
{
    int pagemap = pagemap_open(pid);

    for (; start < end; start += FRAME_BYTES) {
        print_range(pagemap, start);
    }
    close(pagemap);
}
