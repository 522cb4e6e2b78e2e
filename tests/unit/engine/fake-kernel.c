/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "fake-kernel.h"

#include <errno.h>

#define SCAN_NS 200
#define COPY_NS 1000000

static size_t index_of(const FakeKernel *fake, const uint8_t *address)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)fake_address(0);

    g_assert_cmpuint(offset % FAKE_FRAME_SIZE, ==, 0);
    g_assert_cmpuint(offset / FAKE_FRAME_SIZE, <, fake->nr_frames);
    return offset / FAKE_FRAME_SIZE;
}

/* Begins an operation, and returns whether it is to fail. */
static bool fails(FakeKernel *fake, FakeOp op, size_t frame, int64_t takes_ns)
{
    bool failed =
        g_test_initialized() &&
        (unsigned)g_test_rand_int_range(0, 100) < fake->failure_percent[op];

    if (fake->interfere) {
        fake->interfere(fake, op, frame);
    }
    fake->now_ns += takes_ns;
    fake->calls[op]++;
    fake->failures[op] += failed;
    return failed;
}

static int fake_scan(VhpKernel *kernel, uint8_t *start, VhpFrame *frames,
                     size_t count)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    size_t first = index_of(fake, start);
    bool failed = fails(fake, FAKE_SCAN, first, SCAN_NS * (int64_t)count);

    g_assert_null(kernel->cannot_scan);
    g_assert_cmpuint(count, <=, VHP_SCAN_BATCH);
    for (size_t i = 0; i < count; i++) {
        /* Like the real one, a scan that fails leaves its frames blank. */
        FakeFrame real = fake->frames[first + i];

        if (failed || real.unmapped) {
            real = (FakeFrame){ 0 };
        }
        frames[i].host = real.huge ? VHP_HOST_HUGE :
                         real.pages + real.zero_pages + real.swapped_pages ?
                                     VHP_HOST_BASE :
                                     VHP_HOST_UNBACKED;
        frames[i].mapped_pages = real.pages;
        frames[i].zero_pages = real.zero_pages;
        frames[i].swapped_pages = real.shared ? 0 : real.swapped_pages;
    }
    return failed ? -EFAULT : 0;
}

static void fake_locate(VhpKernel *kernel, uint8_t *start, VhpFrame *frames,
                        size_t count, uint8_t *last_node)
{
    FakeKernel *fake = (FakeKernel *)kernel;

    for (size_t i = 0; i < count; i++) {
        frames[i].node = fake->frames[index_of(fake, start) + i].node;
    }
}

static unsigned fake_count_resident(VhpKernel *kernel, uint8_t *start)
{
    FakeKernel *fake = (FakeKernel *)kernel;

    return fake->frames[index_of(fake, start)].pages;
}

static bool fake_holds_merged(VhpKernel *kernel, uint8_t *start,
                              const VhpFrame *frame)
{
    FakeKernel *fake = (FakeKernel *)kernel;

    return fake->frames[index_of(fake, start)].merged;
}

static void fake_swap_in(VhpKernel *kernel, uint8_t *start, bool shared)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    FakeFrame *frame = &fake->frames[index_of(fake, start)];

    /* A balloon would have to wait for the disk. */
    g_assert_null(fake->claimed);
    g_assert_cmpint(fake->spare_bytes, >=, FAKE_FRAME_SIZE);
    fake->spare_bytes -= frame->swapped_pages * (int64_t)kernel->page_size;
    frame->pages += frame->swapped_pages;
    frame->swapped_pages = 0;
}

static bool is_claimed(const FakeKernel *fake, const FakeFrame *frame)
{
    return fake->claimed && frame >= fake->claimed &&
           frame < fake->claimed + fake->nr_claimed;
}

static int collapse_one(FakeKernel *fake, size_t index, bool thp_blocked)
{
    static const int errors[] = { -EAGAIN, -EBUSY, -EINVAL, -ENOMEM };
    FakeFrame *frame = &fake->frames[index];

    if (fails(fake, FAKE_COLLAPSE, index, COPY_NS)) {
        return fake->collapse_error ?:
                   errors[g_test_rand_int_range(0, G_N_ELEMENTS(errors))];
    }
    g_assert_true(is_claimed(fake, frame));
    g_assert_false(frame->ballooned);
    g_assert_cmpuint(frame->swapped_pages, ==, 0);
    g_assert_cmpint(thp_blocked, ==, frame->thp_blocked);
    if (!frame->pages) {
        return -EINVAL;
    }
    if (!fake->free_huge[frame->node]) {
        return -ENOMEM;
    }
    if (frame->merged) {
        g_assert_cmpint(fake->spare_bytes, >=, FAKE_FRAME_SIZE);
        fake->spare_bytes -= FAKE_FRAME_SIZE;
    }
    fake->free_huge[frame->node]--;
    frame->pages = FAKE_PAGES;
    frame->zero_pages = 0;
    frame->huge = true;
    frame->merged = frame->unmapped = false;
    return 0;
}

/* Like Linux, it goes on after a frame's own fault, and returns the last. */
static int fake_collapse(VhpKernel *kernel, uint8_t *start, size_t count,
                         bool thp_blocked)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    size_t first = index_of(fake, start);
    int ret = 0;

    for (size_t i = first; i < first + count && ret != -ENOMEM && ret != -EBUSY;
         i++) {
        ret = (fake->frames[i].huge ? 0 : collapse_one(fake, i, thp_blocked)) ?:
                  ret;
    }
    return ret;
}

static int fake_trial_collapse(VhpKernel *kernel, unsigned node)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    bool failed = fails(fake, FAKE_TRIAL_COLLAPSE, 0, COPY_NS);

    return failed || !fake->free_huge[node] ? -ENOMEM : 0;
}

static void fake_split(VhpKernel *kernel, uint8_t *start)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    FakeFrame *frame = &fake->frames[index_of(fake, start)];

    if (!fails(fake, FAKE_SPLIT, index_of(fake, start), COPY_NS / 10) &&
        !frame->pinned) {
        frame->huge = false;
        frame->unmapped = frame->shared;
    }
}

static void fake_remap(VhpKernel *kernel, uint8_t *start)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    FakeFrame *frame = &fake->frames[index_of(fake, start)];

    g_assert_true(is_claimed(fake, frame));
    g_assert_false(frame->ballooned);
    frame->unmapped = false;
}

/* A scratch page is the counter that it will return to, or NULL if empty. */
static int fake_vacate(VhpKernel *kernel, uint8_t *start, unsigned node,
                       bool has_gaps, void **scratch)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    bool failed = fails(fake, FAKE_VACATE, index_of(fake, start), COPY_NS);

    g_assert_cmpint(fake->spare_bytes, >, -FAKE_RESERVE_BYTES);
    if (scratch) {
        uint64_t **page = g_new(uint64_t *, 1);

        *page = failed ? NULL : &fake->free_huge[node];
        *scratch = page;
        fake->scratch_pages++;
    } else if (!failed) {
        fake->free_huge[node]++;
    }
    return failed ? -EIO : 0;
}

static void fake_release_scratch(VhpKernel *kernel, void *scratch)
{
    uint64_t **page = scratch;

    if (*page) {
        ++**page;
    }
    g_free(page);
    ((FakeKernel *)kernel)->scratch_pages--;
}

static int fake_advise(VhpKernel *kernel, uint8_t *start, size_t size,
                       VhpAdvice advice)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    size_t first = index_of(fake, start);

    if (fails(fake, FAKE_ADVISE, first, SCAN_NS)) {
        return -ENOMEM;
    }
    for (size_t i = first; i < first + size / FAKE_FRAME_SIZE; i++) {
        FakeFrame *frame = &fake->frames[i];

        if (advice == VHP_ADVICE_ALLOW_THP || advice == VHP_ADVICE_BLOCK_THP) {
            frame->thp_blocked = advice == VHP_ADVICE_BLOCK_THP;
            continue;
        }
        frame->mergeable = advice == VHP_ADVICE_MERGEABLE;
        if (frame->merged && !frame->mergeable) {
            /* With less, the copies would call the OOM killer. */
            g_assert_cmpint(fake->spare_bytes, >=, FAKE_FRAME_SIZE);
            g_assert_cmpuint(fake->spare_on_node[frame->node], >=,
                             FAKE_FRAME_SIZE);
            fake->spare_bytes -= FAKE_FRAME_SIZE;
            fake->spare_on_node[frame->node] -= FAKE_FRAME_SIZE;
            fake->now_ns += COPY_NS;
            frame->merged = false;
        }
    }
    return 0;
}

static VhpSupply supply_with(uint64_t spare_bytes)
{
    return (VhpSupply){ 32 * FAKE_RESERVE_BYTES,
                        2 * FAKE_RESERVE_BYTES + spare_bytes };
}

static void fake_read_host(VhpKernel *kernel, VhpHostState *host)
{
    FakeKernel *fake = (FakeKernel *)kernel;

    *host = fake->host;
    host->memory = supply_with(fake->spare_bytes);
}

static uint64_t fake_allowed_nodes(VhpKernel *kernel, uint8_t *start)
{
    FakeKernel *fake = (FakeKernel *)kernel;

    return UINT64_C(1) << fake->frames[index_of(fake, start)].node;
}

static VhpSupply fake_read_nodes(VhpKernel *kernel, uint64_t nodes)
{
    uint64_t spare =
        ((FakeKernel *)kernel)->spare_on_node[__builtin_ctzll(nodes)];

    return spare > INT64_MAX ? (VhpSupply){ 0 } : supply_with(spare);
}

static uint64_t fake_free_huge_pages(VhpKernel *kernel, unsigned node)
{
    FakeKernel *fake = (FakeKernel *)kernel;

    return fake->free_huge[node] + fake->reserved_huge;
}

static int64_t fake_slept_ns(VhpKernel *kernel)
{
    return ((FakeKernel *)kernel)->slept_ns;
}

static int64_t fake_clock_ns(VhpKernel *kernel)
{
    return ((FakeKernel *)kernel)->now_ns;
}

void fake_kernel_init(FakeKernel *fake, size_t nr_frames)
{
    static const VhpKernelOps ops = {
        .scan = fake_scan,
        .locate = fake_locate,
        .count_resident = fake_count_resident,
        .holds_merged = fake_holds_merged,
        .swap_in = fake_swap_in,
        .collapse = fake_collapse,
        .trial_collapse = fake_trial_collapse,
        .split = fake_split,
        .remap = fake_remap,
        .vacate = fake_vacate,
        .release_scratch = fake_release_scratch,
        .advise = fake_advise,
        .read_host = fake_read_host,
        .allowed_nodes = fake_allowed_nodes,
        .read_nodes = fake_read_nodes,
        .free_huge_pages = fake_free_huge_pages,
        .elapsed_ns = fake_clock_ns,
        .cpu_ns = fake_clock_ns,
        .slept_ns = fake_slept_ns,
    };

    *fake = (FakeKernel){
        .kernel = { .ops = &ops,
                    .frame_shift = FAKE_FRAME_SHIFT,
                    .page_size = FAKE_FRAME_SIZE / FAKE_PAGES },
        .frames = g_new0(FakeFrame, nr_frames),
        .nr_frames = nr_frames,
        .host = { .ksm_off = "KSM is not running",
                  .max_ptes_none = FAKE_PAGES - 1,
                  .may_defrag = true,
                  .cgroup_room = VHP_LINK_NONE,
                  .max_mappings = VHP_LINK_NONE },
        .spare_bytes = INT64_C(1) << 40,
        .spare_on_node = { VHP_LINK_NONE, VHP_LINK_NONE },
        .free_huge = { nr_frames, nr_frames },
    };
}

void fake_kernel_clear(FakeKernel *fake)
{
    g_free(fake->frames);
}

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

static bool fake_claim(void *opaque, void *host, size_t size)
{
    FakeKernel *fake = opaque;

    g_assert_null(fake->claimed);
    if (fails(fake, FAKE_CLAIM, index_of(fake, host), 0)) {
        return false;
    }
    fake->claimed = &fake->frames[index_of(fake, host)];
    fake->nr_claimed = size / FAKE_FRAME_SIZE;
    return true;
}

static void fake_release(void *opaque)
{
    FakeKernel *fake = opaque;
    FakeFrame *first = g_steal_pointer(&fake->claimed);

    g_assert_nonnull(first);
    for (FakeFrame *frame = first; frame < first + fake->nr_claimed; frame++) {
        if (frame->discard_waits) {
            frame->discard_waits = false;
            fake_discard(fake, frame - fake->frames);
        }
    }
}

static void fake_drain_discards(void *opaque, VhpDiscardFunc *func, void *data)
{
    vhp_discards_drain(&((FakeKernel *)opaque)->log, func, data);
}

static bool fake_should_stop(void *opaque)
{
    return ((FakeKernel *)opaque)->stopping;
}

VhpHooks fake_kernel_hooks(FakeKernel *fake)
{
    return (VhpHooks){
        .claim = fake_claim,
        .release = fake_release,
        .drain_discards = fake_drain_discards,
        .should_stop = fake_should_stop,
        .opaque = fake,
    };
}

void fake_fill(FakeKernel *fake, size_t first, size_t count, bool huge)
{
    for (size_t i = first; i < first + count; i++) {
        fake->frames[i].pages = FAKE_PAGES;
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

        if (frame->mergeable && frame->pages) {
            frame->huge = false;
            frame->merged = true;
            fake->host.merged_bytes += FAKE_FRAME_SIZE;
        }
    }
}
