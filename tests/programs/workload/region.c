/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "region.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE_WORDS (PAGE_BYTES / sizeof(uint64_t))
#define TWIN_KINDS 64
#define ZERO_PAGE_INDEX 333

pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
Region regions[MAX_REGIONS];
bool has_zero_pages;
atomic_ulong bad_pages;

Region *find(const char *name)
{
    for (Region *region = regions; region < regions + MAX_REGIONS; region++) {
        if (!strcmp(region->name, name)) {
            return region;
        }
    }
    errx(1, "no region '%s'", name);
}

static uint64_t first_word(const Region *region, uint64_t page)
{
    uint64_t id = region->twins ? page % TWIN_KINDS : region->seed << 32 | page;

    return (id + 1) * 0x9e3779b97f4a7c15;
}

uint64_t *page_words(const Region *region, uint64_t page)
{
    return (uint64_t *)(region->start + page * PAGE_BYTES);
}

bool is_hole(const Region *region, uint64_t page)
{
    return page % FRAME_PAGES >= FRAME_PAGES - region->holes ||
           (region->sieve && page % region->sieve);
}

/* The bits that the page's words may have */
static uint64_t mask_of(const Region *region, uint64_t page)
{
    bool is_zero = has_zero_pages && page % FRAME_PAGES == ZERO_PAGE_INDEX;

    return is_zero || is_hole(region, page) ? 0 : UINT64_MAX;
}

/* New memory must read as zeros, wherever the guest took it from. */
void fill(const Region *region, uint64_t from, uint64_t to)
{
    for (uint64_t page = from; page < to; page++) {
        uint64_t *words = page_words(region, page);
        uint64_t word = first_word(region, page), stale = 0;
        uint64_t mask = mask_of(region, page);

        if (is_hole(region, page)) {
            continue;
        }
        /* Write first: a read would map the shared zero page. */
        *(volatile uint64_t *)words = word & mask;
        for (size_t i = 1; i < PAGE_WORDS; i++) {
            stale |= words[i];
            words[i] = (word + i) & mask;
        }
        bad_pages += stale != 0;
    }
}

void verify(const Region *region)
{
    for (uint64_t page = 0; page < region->pages; page++) {
        const uint64_t *words = page_words(region, page);
        uint64_t word = first_word(region, page), wrong = 0;
        uint64_t mask = mask_of(region, page);

        for (size_t i = 0; i < PAGE_WORDS; i++) {
            wrong |= words[i] ^ ((word + i) & mask);
        }
        /* A lazily freed page keeps its data until it is reclaimed. */
        bad_pages += wrong && !(region->lazy && is_hole(region, page));
    }
}

int advice_for(const char *kind)
{
    if (!strncmp(kind, "plain", strlen("plain"))) {
        return MADV_NORMAL;
    }
    return strncmp(kind, "base", strlen("base")) ? MADV_HUGEPAGE :
                                                   MADV_NOHUGEPAGE;
}

Region *add_region(const char *name, uint64_t bytes, const char *kind)
{
    static uint64_t seed;
    const char *share = strchr(kind, '/');
    Region *region = find("");

    snprintf(region->name, sizeof(region->name), "%s", name);
    region->start = map_frames(bytes, advice_for(kind));
    region->holes = share ? FRAME_PAGES - strtoull(share + 1, NULL, 10) : 0;
    region->pages = bytes / PAGE_BYTES;
    region->seed = ++seed;
    region->twins = strstr(kind, "twins");
    return region;
}

void advise(const Region *region, int advice)
{
    if (madvise(region->start, region->pages * PAGE_BYTES, advice)) {
        err(1, "madvise");
    }
}

void set_hot(Region *region, bool hot)
{
    pthread_mutex_lock(&regions_lock);
    region->hot = hot;
    pthread_mutex_unlock(&regions_lock);
}

void touch(const Region *region)
{
    for (uint64_t page = 0; page < region->pages; page++) {
        (void)*(volatile uint64_t *)page_words(region, page);
    }
}

void snapshot(const Region *region)
{
    pid_t child = fork();

    if (child < 0) {
        err(1, "fork");
    }
    if (!child) {
        pause();
        _exit(0);
    }
    for (uint64_t page = 0; page < region->pages; page += FRAME_PAGES) {
        volatile uint64_t *word = page_words(region, page);

        *word = first_word(region, page);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

void discard(Region *region)
{
    set_hot(region, false);
    region->holes = FRAME_PAGES;
    advise(region, MADV_DONTNEED);
}

void thin(Region *region, uint64_t kept, const char *how)
{
    int advice = strcmp(how, "lazy") ? MADV_DONTNEED : MADV_FREE;

    pthread_mutex_lock(&regions_lock);
    region->holes = FRAME_PAGES - kept;
    region->lazy = advice == MADV_FREE;
    pthread_mutex_unlock(&regions_lock);
    for (uint64_t page = kept; page < region->pages; page += FRAME_PAGES) {
        void *start = page_words(region, page);
        size_t bytes = region->holes * PAGE_BYTES;

        if (strcmp(how, "unmap") ? madvise(start, bytes, advice) :
                                   munmap(start, bytes)) {
            err(1, "thin");
        }
    }
}

void sift(Region *region, uint64_t one_in)
{
    pthread_mutex_lock(&regions_lock);
    region->sieve = one_in;
    pthread_mutex_unlock(&regions_lock);
    for (uint64_t page = 0; page < region->pages; page += region->sieve) {
        if (madvise(page_words(region, page + 1),
                    (region->sieve - 1) * PAGE_BYTES, MADV_DONTNEED)) {
            err(1, "sift");
        }
    }
}

void release(Region *region)
{
    pthread_mutex_lock(&regions_lock);
    munmap(region->start, region->pages * PAGE_BYTES);
    *region = (Region){ 0 };
    pthread_mutex_unlock(&regions_lock);
}
