/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model.h"

#include <errno.h>

#include "policy/arith.h"

/* QEMU's own */
#define BASE_MAPPINGS 500

static size_t index_of(const uint8_t *address)
{
    return (size_t)(address - sim_address(0)) >> SIM_FRAME_SHIFT;
}

static void take_memory(SimNode *node, int64_t frames)
{
    node->free -= frames;
    node->free_huge = vhp_min(node->free_huge, MAX(node->free, 0));
    node->least_free = MIN(node->least_free, node->free);
}

static void set_huge(SimProcess *process, SimFrame *frame, bool huge)
{
    process->huge_frames += huge - frame->huge;
    frame->huge = huge;
}

static void unmerge(SimProcess *process, SimFrame *frame)
{
    take_memory(process->node, frame->merged);
    frame->merged = false;
}

void sim_fault_in(SimProcess *process, size_t frame)
{
    bool huge = !process->thp_blocked && process->node->free_huge;

    process->node->free_huge -= huge;
    take_memory(process->node, 1);
    process->frames[frame].pages = SIM_FRAME_PAGES;
    set_huge(process, &process->frames[frame], huge);
}

void sim_split(SimProcess *process, size_t frame)
{
    set_huge(process, &process->frames[frame], false);
}

void sim_balloon(SimProcess *process, size_t frame)
{
    sim_split(process, frame);
    process->frames[frame].pages = SIM_FRAME_PAGES - 1;
    process->frames[frame].ballooned = true;
    vhp_discards_note(&process->discards, sim_address(frame), 1,
                      SIM_FRAME_SHIFT);
}

void sim_run_ksm(SimProcess *process, size_t frames)
{
    for (size_t left = process->nr_frames; frames && left; left--) {
        SimFrame *frame =
            &process->frames[process->ksm_next++ % process->nr_frames];

        if (frame->mergeable && frame->pages) {
            take_memory(process->node, frame->merged ? 0 : -1);
            set_huge(process, frame, false);
            frame->merged = true;
            frames--;
        }
    }
}

static int model_scan(VhpKernel *kernel, uint8_t *start, VhpFrame *frames,
                      size_t count)
{
    SimProcess *process = (SimProcess *)kernel;
    const SimCosts *costs = &process->host->costs;
    const SimFrame *real = &process->frames[index_of(start)];
    int64_t base = 0;

    for (size_t i = 0; i < count; i++) {
        frames[i].host = real[i].huge  ? VHP_HOST_HUGE :
                         real[i].pages ? VHP_HOST_BASE :
                                         VHP_HOST_UNBACKED;
        frames[i].mapped_pages = real[i].pages;
        base += frames[i].host == VHP_HOST_BASE;
    }
    process->cpu_ns += costs->scan_call + base * costs->scan_base +
                       ((int64_t)count - base) * costs->scan_huge;
    return 0;
}

static void model_locate(VhpKernel *kernel, uint8_t *start, VhpFrame *frames,
                         size_t count, uint8_t *last_node)
{
    SimProcess *process = (SimProcess *)kernel;

    for (size_t i = 0; i < count; i++) {
        *last_node = frames[i].mapped_pages ?
                         process->node - process->host->nodes :
                         *last_node;
        frames[i].node = *last_node;
    }
    process->cpu_ns += (int64_t)count * process->host->costs.locate;
}

/* Reading a frame's pagemap entries costs about as much as scanning them. */
static bool model_holds_merged(VhpKernel *kernel, uint8_t *start,
                               const VhpFrame *frame)
{
    SimProcess *process = (SimProcess *)kernel;
    const SimCosts *costs = &process->host->costs;

    process->cpu_ns += costs->scan_call + costs->scan_base;
    return process->frames[index_of(start)].merged;
}

static int model_trial_collapse(VhpKernel *kernel, unsigned node)
{
    SimProcess *process = (SimProcess *)kernel;
    const SimCosts *costs = &process->host->costs;

    process->cpu_ns +=
        process->node->free_huge ? costs->collapse : costs->failed_collapse;
    return process->node->free_huge ? 0 : -ENOMEM;
}

static int model_collapse(VhpKernel *kernel, uint8_t *start, size_t count,
                          bool thp_blocked)
{
    SimProcess *process = (SimProcess *)kernel;

    process->collapse_calls++;
    for (SimFrame *frame = &process->frames[index_of(start)]; count--;
         frame++) {
        if (frame->huge) {
            continue;
        }
        if (model_trial_collapse(kernel, 0)) {
            return -ENOMEM;
        }
        process->node->free_huge--;
        process->refills += frame->ballooned;
        unmerge(process, frame);
        frame->pages = SIM_FRAME_PAGES;
        set_huge(process, frame, true);
    }
    return 0;
}

static void model_split(VhpKernel *kernel, uint8_t *start)
{
    SimProcess *process = (SimProcess *)kernel;

    process->cpu_ns += process->host->costs.split;
    sim_split(process, index_of(start));
}

static void model_release_scratch(VhpKernel *kernel, void *scratch)
{
    SimProcess *process = (SimProcess *)kernel;

    process->node->free_huge +=
        g_rand_double(process->host->rand) >= process->host->loss;
}

static int model_vacate(VhpKernel *kernel, uint8_t *start, unsigned node,
                        bool has_gaps, void **scratch)
{
    SimProcess *process = (SimProcess *)kernel;

    process->cpu_ns += process->host->costs.vacate;
    if (scratch) {
        *scratch = start;
    } else {
        model_release_scratch(kernel, start);
    }
    return 0;
}

/* How many mappings begin from frame @first up to and with @end */
static uint64_t count_seams(const SimProcess *process, size_t first, size_t end)
{
    uint64_t seams = 0;

    for (size_t i = MAX(first, 1); i <= end && i < process->nr_frames; i++) {
        seams +=
            process->frames[i].mergeable != process->frames[i - 1].mergeable;
    }
    return seams;
}

static int model_advise(VhpKernel *kernel, uint8_t *start, size_t size,
                        VhpAdvice advice)
{
    SimProcess *process = (SimProcess *)kernel;
    const SimCosts *costs = &process->host->costs;
    size_t first = index_of(start), end = first + (size >> SIM_FRAME_SHIFT);

    process->cpu_ns += costs->scan_call;
    if (advice == VHP_ADVICE_ALLOW_THP || advice == VHP_ADVICE_BLOCK_THP) {
        process->thp_blocked = advice == VHP_ADVICE_BLOCK_THP;
        process->thp_blocks += process->thp_blocked;
        /* It goes through each mapping. */
        process->cpu_ns += (int64_t)process->mappings * costs->scan_huge;
        return 0;
    }
    if (process->mappings + 2 > process->host->max_mappings) {
        return -EAGAIN;
    }
    process->mappings -= count_seams(process, first, end);
    for (SimFrame *frame = &process->frames[first];
         frame < &process->frames[end]; frame++) {
        if (frame->mergeable && advice == VHP_ADVICE_UNMERGEABLE) {
            process->cpu_ns += frame->merged ? costs->unmerge : costs->withhold;
            unmerge(process, frame);
        }
        frame->mergeable = advice == VHP_ADVICE_MERGEABLE;
    }
    process->mappings += count_seams(process, first, end);
    process->most_mappings = MAX(process->most_mappings, process->mappings);
    return 0;
}

static void model_read_host(VhpKernel *kernel, VhpHostState *state)
{
    SimProcess *process = (SimProcess *)kernel;

    process->cpu_ns += process->host->costs.read_host_call;
    *state = (VhpHostState){
        .ksm_off = process->host->ksm_runs ? NULL : "KSM is not running",
        .may_defrag = true,
        .cgroup_room = VHP_LINK_NONE,
        .max_mappings = process->host->max_mappings,
    };
}

static uint64_t model_allowed_nodes(VhpKernel *kernel, uint8_t *start)
{
    const SimProcess *process = (SimProcess *)kernel;

    return VHP_NODE_BIT(process->node - process->host->nodes);
}

static VhpSupply model_read_nodes(VhpKernel *kernel, uint64_t nodes)
{
    const SimNode *node = ((SimProcess *)kernel)->node;

    return (VhpSupply){ node->total << SIM_FRAME_SHIFT,
                        (uint64_t)MAX(node->free, 0) << SIM_FRAME_SHIFT };
}

static uint64_t model_free_huge_pages(VhpKernel *kernel, unsigned node)
{
    return ((SimProcess *)kernel)->node->free_huge;
}

static int64_t model_slept_ns(VhpKernel *kernel)
{
    return 0;
}

/* The host has a CPU free whenever an engine wants one. */
static int64_t model_clock_ns(VhpKernel *kernel)
{
    return ((SimProcess *)kernel)->cpu_ns;
}

void sim_process_init(SimProcess *process, SimHost *host, unsigned node,
                      size_t nr_frames)
{
    /* There is no shared memory and no swap, so their operations are left out.
     */
    static const VhpKernelOps ops = {
        .scan = model_scan,
        .locate = model_locate,
        .holds_merged = model_holds_merged,
        .collapse = model_collapse,
        .trial_collapse = model_trial_collapse,
        .split = model_split,
        .vacate = model_vacate,
        .release_scratch = model_release_scratch,
        .advise = model_advise,
        .read_host = model_read_host,
        .allowed_nodes = model_allowed_nodes,
        .read_nodes = model_read_nodes,
        .free_huge_pages = model_free_huge_pages,
        .elapsed_ns = model_clock_ns,
        .cpu_ns = model_clock_ns,
        .slept_ns = model_slept_ns,
    };

    *process = (SimProcess){
        .kernel = { .ops = &ops,
                    .frame_shift = SIM_FRAME_SHIFT,
                    .page_size = (1 << SIM_FRAME_SHIFT) / SIM_FRAME_PAGES },
        .host = host,
        .node = &host->nodes[node],
        .frames = g_new0(SimFrame, nr_frames),
        .nr_frames = nr_frames,
        .mappings = BASE_MAPPINGS,
    };
    for (size_t i = 0; i < nr_frames; i++) {
        process->frames[i].mergeable = true;
    }
}

void sim_process_clear(SimProcess *process)
{
    g_free(process->frames);
}

/* Balloons move between rounds, so no claim meets one. */
static bool always_claim(void *process, void *host, size_t size)
{
    return true;
}

static void release(void *process)
{
}

static void drain_discards(void *process, VhpDiscardFunc *func, void *data)
{
    vhp_discards_drain(&((SimProcess *)process)->discards, func, data);
}

static bool never_stop(void *process)
{
    return false;
}

VhpHooks sim_process_hooks(SimProcess *process)
{
    return (VhpHooks){ always_claim, release, drain_discards,
                       never_stop,   process, NULL };
}
