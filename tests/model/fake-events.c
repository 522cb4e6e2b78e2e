/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the guest, KSM and reclaim do to the model's frames */
#include "fake-frames.h"

void fake_discard(FakeKernel *fake, size_t index)
{
    FakeFrame *frame = &fake->frames[index];

    if (is_claimed(fake, frame)) {
        frame->discard_waits = true;
        return;
    }
    fake->discards++;
    frame->pages = MIN(frame->pages, FAKE_PAGES - 1);
    frame->huge = false;
    frame->ballooned = true;
    vhp_discards_note(&fake->log, fake_address(index), 1, FAKE_FRAME_SHIFT);
}

void fake_return(FakeKernel *fake, size_t index)
{
    FakeFrame *frame = &fake->frames[index];

    frame->pages = frame->zero_pages = frame->swapped_pages = 0;
    frame->huge = frame->merged = false;
    vhp_discards_note(&fake->log, fake_address(index), FAKE_FRAME_SIZE,
                      FAKE_FRAME_SHIFT);
}

void fake_split_off_zeros(FakeKernel *fake, size_t index, unsigned zeros)
{
    FakeFrame *frame = &fake->frames[index];

    frame->huge = false;
    frame->unmapped = frame->shared;
    frame->pages -= zeros;
    frame->zero_pages += zeros;
}

void fake_swap_out(FakeKernel *fake, size_t index, unsigned pages)
{
    FakeFrame *frame = &fake->frames[index];

    frame->huge = false;
    frame->pages -= pages;
    frame->swapped_pages += pages;
}

void fake_touch_swapped(FakeKernel *fake, size_t index, unsigned pages)
{
    FakeFrame *frame = &fake->frames[index];

    pages = MIN(pages, frame->swapped_pages);
    frame->pages += pages;
    frame->swapped_pages -= pages;
}

void fake_fault_in(FakeKernel *fake, size_t index)
{
    FakeFrame *frame = &fake->frames[index];
    FakeNode *node = node_of(fake, frame);

    frame->pages = FAKE_PAGES;
    frame->huge = !frame->thp_blocked && node->free_huge;
    node->free_huge -= frame->huge;
    take_frame_from(node);
}

void fake_fill(FakeKernel *fake, size_t first, size_t count, bool huge)
{
    for (size_t i = first; i < first + count; i++) {
        fake->frames[i].pages = FAKE_PAGES;
        fake->frames[i].swapped_pages = 0;
        fake->frames[i].huge = huge;
    }
}

size_t fake_count_huge(const FakeKernel *fake, size_t first, size_t count)
{
    size_t found = 0;

    for (size_t i = first; i < first + count; i++) {
        found += fake->frames[i].huge;
    }
    return found;
}

size_t fake_count_mergeable(const FakeKernel *fake, size_t first, size_t count)
{
    size_t found = 0;

    for (size_t i = first; i < first + count; i++) {
        found += fake->frames[i].mergeable;
    }
    return found;
}

void fake_merge(FakeKernel *fake, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++) {
        FakeFrame *frame = &fake->frames[i];
        FakeNode *node = node_of(fake, frame);

        if (frame->mergeable && frame->pages && !frame->merged) {
            node->supply.available += node->supply.total ? FAKE_FRAME_SIZE : 0;
            frame->huge = false;
            frame->merged = true;
            fake->host.merged_bytes += FAKE_FRAME_SIZE;
        }
    }
}
