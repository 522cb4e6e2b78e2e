/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the model's operations and its events share */
#ifndef VHP_FAKE_FRAMES_H
#define VHP_FAKE_FRAMES_H

#include "fake-kernel.h"

static inline FakeNode *node_of(FakeKernel *fake, const FakeFrame *frame)
{
    return &fake->machine->nodes[frame->node];
}

static inline void take_frame_from(FakeNode *node)
{
    if (node->supply.total) {
        /* With less, the OOM killer would come. */
        g_assert_cmpuint(node->supply.available, >=, FAKE_FRAME_SIZE);
        node->supply.available -= FAKE_FRAME_SIZE;
        node->least_available =
            MIN(node->least_available, node->supply.available);
        node->free_huge =
            MIN(node->free_huge, node->supply.available / FAKE_FRAME_SIZE);
    }
}

static inline bool is_claimed(const FakeKernel *fake, const FakeFrame *frame)
{
    return fake->claimed && frame >= fake->claimed &&
           frame < fake->claimed + fake->nr_claimed;
}

#endif
