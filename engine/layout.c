/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/layout.h"

#include <string.h>

VhpLayout *vhp_layout_new(unsigned frame_shift, GDestroyNotify release_owner)
{
    VhpLayout *layout = g_new(VhpLayout, 1);

    *layout = (VhpLayout){
        .backends = g_array_new(false, false, sizeof(VhpBackend)),
        .windows = g_array_new(false, false, sizeof(VhpWindow)),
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

void vhp_layout_add_range(VhpLayout *layout, uint64_t address, uint64_t size,
                          uint8_t *host)
{
    uint64_t frame_size = UINT64_C(1) << layout->frame_shift;
    uint64_t skipped = -address % frame_size;
    VhpWindow window;

    /* Where the two addresses are out of step, no frame can be aligned. */
    if (size < skipped + frame_size ||
        ((uintptr_t)host + skipped) % frame_size) {
        return;
    }
    window.first = (address + skipped) / frame_size;
    window.count = (size - skipped) / frame_size;
    window.host = host + skipped;
    g_array_append_val(layout->windows, window);
}

bool vhp_layout_equal(const VhpLayout *a, const VhpLayout *b)
{
    if (a->has_sparse_backend != b->has_sparse_backend ||
        a->backends->len != b->backends->len ||
        a->windows->len != b->windows->len) {
        return false;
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
