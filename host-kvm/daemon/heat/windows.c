/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "heat/windows.h"

/* Follows ascending indexes through the windows. */
typedef struct Cursor {
    const VhpLinkWindow *window;
    uint64_t index; /* of the window's first frame */
} Cursor;

static Cursor first_window(const VhpVm *vm)
{
    return (Cursor){ (const VhpLinkWindow *)vm->windows->data, 0 };
}

/* Moves to the window that holds @index, and returns the offset in it. */
static uint64_t seek(Cursor *cursor, uint64_t index)
{
    while (index - cursor->index >= cursor->window->count) {
        cursor->index += cursor->window++->count;
    }
    return index - cursor->index;
}

uint64_t vhp_windows_frames(const VhpVm *vm)
{
    uint64_t frames = 0;

    for (guint i = 0; i < vm->windows->len; i++) {
        frames += g_array_index(vm->windows, VhpLinkWindow, i).count;
    }
    return frames;
}

void vhp_windows_locate(const VhpVm *vm, VhpTarget *target)
{
    Cursor cursor = first_window(vm);

    for (guint i = 0; i < target->looks->len; i++) {
        VhpLook *look = VHP_LOOK(target, i);
        uint64_t offset = seek(&cursor, look->index);

        look->address = cursor.window->address + offset * VHP_FRAME_BYTES;
    }
}

static void add_frame(GArray *runs, uint64_t frame, uint8_t heat)
{
    VhpLinkRun run = { .first = frame, .count = 1, .heat = heat };
    VhpLinkRun *last =
        runs->len ? &g_array_index(runs, VhpLinkRun, runs->len - 1) : NULL;

    if (last && last->first + last->count == frame && last->heat == heat) {
        last->count++;
    } else {
        g_array_append_val(runs, run);
    }
}

void vhp_windows_record(VhpVm *vm, const VhpTarget *target,
                        unsigned alpha_percent)
{
    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(VhpLinkRun));
    Cursor cursor = first_window(vm);

    for (guint i = 0; i < target->looks->len; i++) {
        const VhpLook *look = VHP_LOOK(target, i);
        uint64_t offset = seek(&cursor, look->index);

        add_frame(runs, cursor.window->first + offset,
                  vhp_heat_map_record(vm->heat, look, alpha_percent));
    }
    for (guint i = 0; i < runs->len; i += VHP_LINK_MAX_RUNS) {
        vhp_vm_send(vm, VHP_LINK_HEAT, NULL,
                    &g_array_index(runs, VhpLinkRun, i),
                    MIN(runs->len - i, VHP_LINK_MAX_RUNS));
    }
}
