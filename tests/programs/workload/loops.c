/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "loops.h"

#include <err.h>
#include <unistd.h>

#include "clock.h"
#include "reads.h"
#include "region.h"

#define STALL_BYTES (256 << 10)
#define READ_STRIDE (64 * PAGE_BYTES)
#define ROAM_READS 1024
#define CHURN_BYTES (8 * FRAME_BYTES)
#define CONTENDED_BYTES (512 * FRAME_BYTES)
#define PULSE_BYTES (2 * FRAME_BYTES)
#define PULSE_PAUSE_US 2000
#define ONCE_HOLD_US 700000

atomic_ulong once_laps, once_huge_pages;
_Atomic uint64_t longest_stall;

static void read_region(const Region *region)
{
    uint64_t last = longest_stall ? now_ns() : 0;
    uint64_t stride = region->busy_pages * PAGE_BYTES ?: READ_STRIDE;

    for (uint64_t at = region->first_busy_page * PAGE_BYTES;
         at < region->pages * PAGE_BYTES; at += stride) {
        if (!is_hole(region, at / PAGE_BYTES)) {
            (void)*(volatile uint8_t *)(region->start + at);
        }
        if (last && at % STALL_BYTES == 0) {
            uint64_t took = now_ns() - last;

            longest_stall = took > longest_stall ? took : longest_stall;
            last += took;
        }
    }
}

/* A move that loses a write leaves one of these words changed. */
static void stir_region(const Region *region)
{
    for (int change = 1; change >= -1; change -= 2) {
        for (uint64_t page = region->first_busy_page; page < region->pages;
             page += region->busy_pages) {
            *(volatile uint64_t *)page_words(region, page) += change;
        }
    }
}

void *read_hot_regions(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&regions_lock);
        for (const Region *r = regions; r < regions + MAX_REGIONS; r++) {
            if (r->roam) {
                read_randomly(r->start, r->pages * PAGE_BYTES, ROAM_READS);
            }
            if (r->hot) {
                read_region(r);
            }
            if (r->hot && r->stir) {
                stir_region(r);
            }
        }
        pthread_mutex_unlock(&regions_lock);
        usleep(READ_PAUSE_US);
    }
    return NULL;
}

static void *churn(void *loop)
{
    for (uint64_t seed = 1000; ((Loop *)loop)->on; seed++) {
        Region region = {
            .start = map_frames(CHURN_BYTES, MADV_HUGEPAGE),
            .pages = CHURN_BYTES / PAGE_BYTES,
            .seed = seed,
        };

        fill(&region, 0, region.pages);
        verify(&region);
        munmap(region.start, CHURN_BYTES);
    }
    return NULL;
}

/* Always at one address, so that only its pages tell it from a lasting heap */
static void *touch_once(void *loop)
{
    Region region = {
        .start = map_frames(CHURN_BYTES, MADV_NORMAL),
        .pages = CHURN_BYTES / PAGE_BYTES,
    };
    int pagemap = pagemap_open("self");

    for (; ((Loop *)loop)->on; once_laps++) {
        fill(&region, 0, region.pages);
        usleep(ONCE_HOLD_US);
        for (uint64_t at = 0; at < CHURN_BYTES; at += FRAME_BYTES) {
            once_huge_pages +=
                pagemap_is_huge(pagemap, (uintptr_t)region.start + at);
        }
        if (mmap(region.start, CHURN_BYTES, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                 0) == MAP_FAILED) {
            err(1, "mmap");
        }
    }
    close(pagemap);
    munmap(region.start, CHURN_BYTES);
    return NULL;
}

static void *pulse(void *loop)
{
    while (((Loop *)loop)->on) {
        munmap(mmap(NULL, PULSE_BYTES, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
               PULSE_BYTES);
        usleep(PULSE_PAUSE_US);
    }
    return NULL;
}

/* Each call goes over many page tables, with the lock held for writing. */
static void *contend(void *loop)
{
    uint8_t *start = map_frames(CONTENDED_BYTES, MADV_NOHUGEPAGE);

    for (uint64_t at = 0; at < CONTENDED_BYTES; at += PAGE_BYTES) {
        (void)*(volatile uint8_t *)(start + at);
    }
    for (int write = 0; ((Loop *)loop)->on; write ^= PROT_WRITE) {
        mprotect(start, CONTENDED_BYTES, PROT_READ | write);
    }
    munmap(start, CONTENDED_BYTES);
    return NULL;
}

Loop churning = { .func = churn }, touching = { .func = touch_once };
Loop contending = { .func = contend }, pulsing = { .func = pulse };

void set_loop(Loop *loop, bool on)
{
    if (atomic_exchange(&loop->on, on) == on) {
        return;
    }
    if (on) {
        pthread_create(&loop->thread, NULL, loop->func, loop);
    } else {
        pthread_join(loop->thread, NULL);
    }
}
