/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A snapshot of where guest RAM is, in the guest and in this process.
 *
 * The carrier builds it. After that it never changes, so any thread may read
 * it. References are the carrier's business alone, and need its lock.
 */
#ifndef VHP_LAYOUT_H
#define VHP_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "virtio_hugepage_link.h"

/* One mapping of guest RAM */
typedef struct VhpBackend {
    /* The carrier's object. It identifies the backend from layout to layout. */
    void *owner;
    uint8_t *host;
    size_t size;
    bool hugetlb;
    bool shared;
    bool merge_allowed;
    /* The VMM has shown it to KSM, whether or not that is allowed. */
    bool starts_mergeable;
    VhpObstacle obstacle; /* that its file is */
} VhpBackend;

/* Whole frames that follow each other both in the guest and in a backend */
typedef struct VhpWindow {
    uint64_t first;
    uint64_t count;
    uint8_t *host;
} VhpWindow;

/* Frames of guest RAM that can be in no window */
typedef struct VhpStray {
    uint64_t first;
    uint64_t count;
    uint8_t *host; /* of the first, if they are out of step */
    VhpObstacle obstacle;
} VhpStray;

typedef struct VhpLayout {
    GArray *backends;
    GArray *windows; /* ascending */
    GArray *strays; /* ascending */
    unsigned frame_shift;
    bool has_sparse_backend; /* parts of one come and go, as with virtio-mem */
    GDestroyNotify release_owner;
    unsigned refs;
} VhpLayout;

/* With the last reference, @release_owner is called for each backend. */
VhpLayout *vhp_layout_new(unsigned frame_shift, GDestroyNotify release_owner);
VhpLayout *vhp_layout_ref(VhpLayout *layout);
void vhp_layout_unref(VhpLayout *layout);

/* Returns false, and adds nothing, if its owner is in the layout already. */
bool vhp_layout_add_backend(VhpLayout *layout, const VhpBackend *backend);

/* The guest sees @size bytes from @host at @address. Add these ascending. */
void vhp_layout_add_range(VhpLayout *layout, uint64_t address, uint64_t size,
                          uint8_t *host);

/* How many of the frames are strays with that obstacle */
uint64_t vhp_layout_count_strays(const VhpLayout *layout, uint64_t first,
                                 uint64_t count, VhpObstacle obstacle);

bool vhp_layout_equal(const VhpLayout *a, const VhpLayout *b);

#endif
