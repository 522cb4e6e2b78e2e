/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "fake-kernel.h"

#include <errno.h>

#include "fake-frames.h"

static const FakeCosts round_costs = {
    .scan_huge = 200,
    .scan_base = 200,
    .collapse = 1000000,
    .failed_collapse = 1000000,
    .split = 100000,
    .vacate = 1000000,
    .unmerge = 1000000,
};

static void unmerge(FakeKernel *fake, FakeFrame *frame)
{
    if (frame->merged) {
        g_assert_cmpint(fake->spare_bytes, >=, FAKE_FRAME_SIZE);
        fake->spare_bytes -= FAKE_FRAME_SIZE;
        take_frame_from(node_of(fake, frame));
        frame->merged = false;
    }
}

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
        fake->failure_percent[op] &&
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
    const FakeCosts *costs = &fake->machine->costs;
    bool failed = fails(fake, FAKE_SCAN, first, costs->scan_call);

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
        fake->now_ns += frames[i].host == VHP_HOST_BASE ? costs->scan_base :
                                                          costs->scan_huge;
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
    fake->now_ns += (int64_t)count * fake->machine->costs.locate;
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
    const FakeCosts *costs = &fake->machine->costs;

    /* Reading a frame's pagemap entries costs about as much as a scan. */
    fake->now_ns += costs->scan_call + costs->scan_base;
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

static void fake_page_out(VhpKernel *kernel, uint8_t *start)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    size_t index = index_of(fake, start);
    FakeFrame *frame = &fake->frames[index];
    uint64_t bytes = frame->pages * kernel->page_size;

    if (fails(fake, FAKE_PAGE_OUT, index, fake->machine->costs.collapse)) {
        frame->huge = false;
        return;
    }
    fake_swap_out(fake, index, frame->pages);
    if (fake->swap_is_slow) {
        fake->host.swap_cached += bytes;
        return;
    }
    fake->spare_bytes += (int64_t)bytes;
    fake->host.cgroup_room +=
        fake->host.cgroup_room == VHP_LINK_NONE ? 0 : bytes;
}

static int64_t collapse_ns(const FakeKernel *fake, unsigned node)
{
    const FakeMachine *machine = fake->machine;

    return machine->nodes[node].free_huge ? machine->costs.collapse :
                                            machine->costs.failed_collapse;
}

static int collapse_one(FakeKernel *fake, size_t index, bool thp_blocked)
{
    static const int errors[] = { -EAGAIN, -EBUSY, -EINVAL, -ENOMEM };
    FakeFrame *frame = &fake->frames[index];

    if (fails(fake, FAKE_COLLAPSE, index, collapse_ns(fake, frame->node))) {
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
    if (!node_of(fake, frame)->free_huge) {
        return -ENOMEM;
    }
    node_of(fake, frame)->free_huge--;
    unmerge(fake, frame);
    frame->pages = FAKE_PAGES;
    frame->zero_pages = 0;
    frame->huge = frame->was_huge = true;
    frame->unmapped = false;
    return 0;
}

/* Like Linux, it goes on after a frame's own fault, and returns the last. */
static int fake_collapse(VhpKernel *kernel, uint8_t *start, size_t count,
                         bool thp_blocked)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    size_t first = index_of(fake, start);
    int ret = 0;

    fake->collapse_calls++;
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
    bool failed = fails(fake, FAKE_TRIAL_COLLAPSE, 0, collapse_ns(fake, node));

    return failed || !fake->machine->nodes[node].free_huge ? -ENOMEM : 0;
}

static void fake_split(VhpKernel *kernel, uint8_t *start)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    FakeFrame *frame = &fake->frames[index_of(fake, start)];

    if (!fails(fake, FAKE_SPLIT, index_of(fake, start),
               fake->machine->costs.split) &&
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

static void free_huge_page(FakeMachine *machine, FakeNode *node)
{
    node->free_huge +=
        !machine->loss || g_rand_double(machine->rand) >= machine->loss;
}

/* A scratch page holds the node that it will return to, or NULL if empty. */
static int fake_vacate(VhpKernel *kernel, uint8_t *start, unsigned node,
                       bool has_gaps, void **scratch)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    FakeMachine *machine = fake->machine;
    bool failed =
        fails(fake, FAKE_VACATE, index_of(fake, start), machine->costs.vacate);

    g_assert_cmpint(fake->spare_bytes, >, -FAKE_RESERVE_BYTES);
    if (scratch) {
        FakeNode **page = g_new(FakeNode *, 1);

        *page = failed ? NULL : &machine->nodes[node];
        *scratch = page;
        fake->scratch_pages++;
    } else if (!failed) {
        free_huge_page(machine, &machine->nodes[node]);
    }
    return failed ? -EIO : 0;
}

static void fake_release_scratch(VhpKernel *kernel, void *scratch)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    FakeNode **page = scratch;

    if (*page) {
        free_huge_page(fake->machine, *page);
    }
    g_free(page);
    fake->scratch_pages--;
}

/* How many mappings begin from frame @first up to and including @end */
static int64_t count_seams(const FakeKernel *fake, size_t first, size_t end)
{
    int64_t seams = 0;

    for (size_t i = MAX(first, 1); i <= end && i < fake->nr_frames; i++) {
        seams += fake->frames[i].mergeable != fake->frames[i - 1].mergeable;
    }
    return seams;
}

static int set_mergeable(FakeKernel *fake, size_t first, size_t end, bool on)
{
    const FakeCosts *costs = &fake->machine->costs;

    if ((uint64_t)MAX(fake->mappings + 2, 0) > fake->host.max_mappings) {
        return -EAGAIN;
    }
    fake->mappings -= count_seams(fake, first, end);
    for (FakeFrame *frame = &fake->frames[first]; frame < &fake->frames[end];
         frame++) {
        if (frame->mergeable && !on) {
            fake->now_ns += frame->merged ? costs->unmerge : costs->withhold;
            unmerge(fake, frame);
        }
        frame->mergeable = on;
    }
    fake->mappings += count_seams(fake, first, end);
    fake->most_mappings = MAX(fake->most_mappings, fake->mappings);
    return 0;
}

static int fake_advise(VhpKernel *kernel, uint8_t *start, size_t size,
                       VhpAdvice advice)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    const FakeCosts *costs = &fake->machine->costs;
    size_t first = index_of(fake, start), end = first + size / FAKE_FRAME_SIZE;

    if (fails(fake, FAKE_ADVISE, first, costs->scan_call)) {
        return -ENOMEM;
    }
    if (advice == VHP_ADVICE_MERGEABLE || advice == VHP_ADVICE_UNMERGEABLE) {
        return set_mergeable(fake, first, end, advice == VHP_ADVICE_MERGEABLE);
    }
    for (size_t i = first; i < end; i++) {
        fake->frames[i].thp_blocked = advice == VHP_ADVICE_BLOCK_THP;
    }
    fake->thp_blocks += advice == VHP_ADVICE_BLOCK_THP;
    /* The kernel goes through each mapping. */
    fake->now_ns += MAX(fake->mappings, 0) * costs->scan_huge;
    return 0;
}

VhpSupply fake_supply(int64_t spare_bytes)
{
    return (VhpSupply){ 32 * FAKE_RESERVE_BYTES,
                        2 * FAKE_RESERVE_BYTES + spare_bytes };
}

/* Tests change frames directly, so splits are counted by comparison. */
VhpSigns fake_read_signs(VhpKernel *kernel)
{
    FakeKernel *fake = (FakeKernel *)kernel;
    const VhpHostState *host = &fake->host;
    VhpSigns signs = { .resident_pages = 1 };

    for (size_t i = 0; i < fake->nr_frames; i++) {
        FakeFrame *frame = &fake->frames[i];

        fake->machine->splits +=
            frame->was_huge && !frame->huge && frame->pages;
        frame->was_huge = frame->huge;
        signs.resident_pages += frame->unmapped ? 0 : frame->pages;
    }
    signs.host = fake->machine->splits << 4 | !host->ksm_off << 3 |
                 !host->thp_off << 2 | host->shmem_denied << 1 | 1;
    return signs;
}

static void fake_read_host(VhpKernel *kernel, VhpHostState *host)
{
    FakeKernel *fake = (FakeKernel *)kernel;

    fake->host_readings++;
    *host = fake->host;
    host->memory = fake_supply(fake->spare_bytes);
    fake->now_ns += fake->machine->costs.read_host_call;
}

static uint64_t fake_allowed_nodes(VhpKernel *kernel, uint8_t *start)
{
    FakeKernel *fake = (FakeKernel *)kernel;

    return UINT64_C(1) << fake->frames[index_of(fake, start)].node;
}

static VhpSupply fake_read_nodes(VhpKernel *kernel, uint64_t nodes)
{
    return ((FakeKernel *)kernel)
        ->machine->nodes[__builtin_ctzll(nodes)]
        .supply;
}

static uint64_t fake_free_huge_pages(VhpKernel *kernel, unsigned node)
{
    FakeKernel *fake = (FakeKernel *)kernel;

    return fake->machine->nodes[node].free_huge + fake->reserved_huge;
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
        .page_out = fake_page_out,
        .collapse = fake_collapse,
        .trial_collapse = fake_trial_collapse,
        .split = fake_split,
        .remap = fake_remap,
        .vacate = fake_vacate,
        .release_scratch = fake_release_scratch,
        .advise = fake_advise,
        .read_signs = fake_read_signs,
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
        .machine = &fake->own_machine,
        .own_machine.costs = round_costs,
    };
    for (unsigned node = 0; node < FAKE_NODES; node++) {
        fake->own_machine.nodes[node].free_huge = nr_frames;
    }
}

void fake_kernel_clear(FakeKernel *fake)
{
    g_free(fake->frames);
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
