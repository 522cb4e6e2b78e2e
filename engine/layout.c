/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/layout.h"

#include <string.h>

VhpLayout *vhp_layout_new(unsigned frame_shift, GDestroyNotify release_owner)
{
    VhpLayout *layout = g_new(VhpLayout, 1);

    *layout = (VhpLayout){
        .backends = g_array_new(false, false, sizeof(VhpBackend)),
        .windows = g_array_new(false, false, sizeof(VhpWindow)),
        .strays = g_array_new(false, false, sizeof(VhpStray)),
        .frame_shift = frame_shift,
        .release_owner = release_owner,
        .refs = 1,
    };
    return layout;
}

VhpLayout *vhp_layout_ref(VhpLayout *layout)
{
    layout->refs++;
    return layout;
}

static const VhpBackend *backend_at(const VhpLayout *layout, guint index)
{
    return &g_array_index(layout->backends, VhpBackend, index);
}

void vhp_layout_unref(VhpLayout *layout)
{
    if (!layout || --layout->refs) {
        return;
    }
    for (guint i = 0; layout->release_owner && i < layout->backends->len; i++) {
        layout->release_owner(backend_at(layout, i)->owner);
    }
    g_array_unref(layout->backends);
    g_array_unref(layout->windows);
    g_array_unref(layout->strays);
    g_free(layout);
}

bool vhp_layout_add_backend(VhpLayout *layout, const VhpBackend *backend)
{
    for (guint i = 0; i < layout->backends->len; i++) {
        if (backend_at(layout, i)->owner == backend->owner) {
            return false;
        }
    }
    g_array_append_vals(layout->backends, backend, 1);
    return true;
}

static const VhpStray *stray_at(const VhpLayout *layout, guint index)
{
    return &g_array_index(layout->strays, VhpStray, index);
}

/* Adds the frame only once, however many ranges have a part of it. */
static void add_partial_frame(VhpLayout *layout, uint64_t number)
{
    VhpStray stray = { number, 1, NULL, VHP_OBSTACLE_PARTIAL };
    guint count = layout->strays->len;

    if (!count || stray_at(layout, count - 1)->first != number) {
        g_array_append_val(layout->strays, stray);
    }
}

static void add_whole_frames(VhpLayout *layout, VhpWindow window)
{
    VhpStray stray = { window.first, window.count, window.host,
                       VHP_OBSTACLE_OUT_OF_STEP };

    if ((uintptr_t)window.host % (UINT64_C(1) << layout->frame_shift)) {
        g_array_append_val(layout->strays, stray);
    } else {
        g_array_append_val(layout->windows, window);
    }
}

void vhp_layout_add_range(VhpLayout *layout, uint64_t address, uint64_t size,
                          uint8_t *host)
{
    uint64_t frame_size = UINT64_C(1) << layout->frame_shift;
    uint64_t head = MIN(-address % frame_size, size);
    VhpWindow window = { (address + head) / frame_size,
                         (size - head) / frame_size, host + head };

    if (head) {
        add_partial_frame(layout, address / frame_size);
    }
    if (window.count) {
        add_whole_frames(layout, window);
    }
    if ((size - head) % frame_size) {
        add_partial_frame(layout, window.first + window.count);
    }
}

static guint first_stray_ending_after(const VhpLayout *layout, uint64_t number)
{
    guint low = 0, high = layout->strays->len;

    while (low < high) {
        guint middle = low + (high - low) / 2;
        const VhpStray *stray = stray_at(layout, middle);

        if (stray->first + stray->count > number) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

uint64_t vhp_layout_count_strays(const VhpLayout *layout, uint64_t first,
                                 uint64_t count, VhpObstacle obstacle)
{
    uint64_t found = 0, end = first + count;

    if (!layout) {
        return 0;
    }
    for (guint i = first_stray_ending_after(layout, first);
         i < layout->strays->len && stray_at(layout, i)->first < end; i++) {
        const VhpStray *stray = stray_at(layout, i);

        if (stray->obstacle == obstacle) {
            found += MIN(end, stray->first + stray->count) -
                     MAX(first, stray->first);
        }
    }
    return found;
}

bool vhp_layout_equal(const VhpLayout *a, const VhpLayout *b)
{
    if (a->has_sparse_backend != b->has_sparse_backend ||
        a->backends->len != b->backends->len ||
        a->windows->len != b->windows->len ||
        a->strays->len != b->strays->len) {
        return false;
    }
    for (guint i = 0; i < a->strays->len; i++) {
        const VhpStray *x = stray_at(a, i), *y = stray_at(b, i);

        if (x->first != y->first || x->count != y->count ||
            x->host != y->host) {
            return false;
        }
    }
    for (guint i = 0; i < a->backends->len; i++) {
        const VhpBackend *x = backend_at(a, i), *y = backend_at(b, i);

        if (x->owner != y->owner || x->merge_allowed != y->merge_allowed) {
            return false;
        }
    }
    return !a->windows->len || !memcmp(a->windows->data, b->windows->data,
                                       a->windows->len * sizeof(VhpWindow));
}
