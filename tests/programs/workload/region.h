/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Named regions of memory, whose contents can be verified at any time */
#ifndef WORKLOAD_REGION_H
#define WORKLOAD_REGION_H

#include <pthread.h>
#include <stdatomic.h>

#include "pagemap.h"

#define MAX_REGIONS 16

typedef struct Region {
    char name[32];
    uint8_t *start;
    uint64_t pages;
    uint64_t holes; /* pages left out at the end of each frame */
    uint64_t sieve; /* unless 0, only one page in so many is kept */
    uint64_t seed;
    bool twins;
    bool lazy;
    bool hot;
    atomic_uint busy_pages;
    atomic_uint first_busy_page;
    atomic_bool stir;
    atomic_bool roam;
} Region;

/* The hot reader holds the lock while it goes over the regions. */
extern pthread_mutex_t regions_lock;
extern Region regions[MAX_REGIONS];
extern bool has_zero_pages;
extern atomic_ulong bad_pages;

/* The empty name finds a free slot. */
Region *find(const char *name);
uint64_t *page_words(const Region *region, uint64_t page);
bool is_hole(const Region *region, uint64_t page);

/* Both count the pages with wrong data in bad_pages. */
void fill(const Region *region, uint64_t from, uint64_t to);
void verify(const Region *region);

/* Maps a region without filling it. */
Region *add_region(const char *name, uint64_t bytes, const char *kind);
int advice_for(const char *kind);
void advise(const Region *region, int advice);
void set_hot(Region *region, bool hot);
void touch(const Region *region);
void snapshot(const Region *region);

void discard(Region *region);
void thin(Region *region, uint64_t kept, const char *how);
void sift(Region *region, uint64_t one_in);
void release(Region *region);

#endif
