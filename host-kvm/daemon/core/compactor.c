/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Linux's own trigger compacts a whole node, and only for root. But collapsing
 * a frame makes it compact just until one huge page is free. So a batch is a
 * scratch mapping that is collapsed frame by frame, and then given back.
 */
#include "core/compactor.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/job.h"

struct VhpCompactor {
    const VhpFleet *fleet;
    VhpCompaction pace[VHP_LINK_MAX_NODES];
    uint64_t batches[VHP_LINK_MAX_NODES];

    /* These belong to the job while it runs. */
    VhpJob job;
    uint32_t node;
    uint64_t frames;
    uint64_t free_before;
    uint64_t made;
    int failure;
};

static VhpCompactionRules rules(const VhpCompactor *compactor)
{
    const VhpConfig *config = compactor->fleet->config;

    return (VhpCompactionRules){ config->fmfi_percent, config->compaction_batch,
                                 config->compaction_seconds };
}

static void compact(void *opaque)
{
    VhpCompactor *compactor = opaque;
    size_t size = (compactor->frames + 1) * VHP_FRAME_BYTES;
    uint64_t nodes = VHP_NODE_BIT(compactor->node);
    char *scratch = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    compactor->made = 0;
    compactor->failure = 0;
    if (scratch == MAP_FAILED) {
        compactor->failure = errno;
        return;
    }
    /* mbind() fails on a kernel without NUMA, which does no harm. */
    syscall(SYS_mbind, scratch, size, MPOL_PREFERRED, &nodes,
            VHP_LINK_MAX_NODES + 1, 0);

    char *frame = scratch + (-(uintptr_t)scratch & (VHP_FRAME_BYTES - 1));

    for (; compactor->made < compactor->frames; compactor->made++) {
        *frame = 1; /* an untouched frame cannot be collapsed */
        if (madvise(frame, VHP_FRAME_BYTES, MADV_COLLAPSE) < 0) {
            compactor->failure = errno;
            break;
        }
        frame += VHP_FRAME_BYTES;
    }
    munmap(scratch, size);
}

static void compacted(void *opaque)
{
    VhpCompactor *compactor = opaque;
    VhpCompactionRules current = rules(compactor);

    compactor->batches[compactor->node]++;
    vhp_compaction_done(&compactor->pace[compactor->node], &current,
                        compactor->made > compactor->free_before,
                        vhp_monotonic_ms());
    g_message("compacted node %u: %u of %u huge pages%s%s", compactor->node,
              (unsigned)compactor->made, (unsigned)compactor->frames,
              compactor->failure ? ", then: " : "",
              compactor->failure ? g_strerror(compactor->failure) : "");
}

void vhp_compactor_consider(VhpCompactor *compactor, uint32_t node,
                            uint64_t wanted)
{
    const VhpFleet *fleet = compactor->fleet;
    const VhpFreeMemory *memory = &fleet->memory.free[node];
    VhpCompactionRules current = rules(compactor);

    /* A batch would take the pages that are on their way between two VMs. */
    if (!fleet->config->compact || compactor->job.thread ||
        vhp_node_is_handing_over(&fleet->scarcity[node])) {
        return;
    }
    compactor->frames = vhp_compaction_batch(
        &compactor->pace[node], &current, memory, wanted, vhp_monotonic_ms());
    if (compactor->frames) {
        compactor->node = node;
        compactor->free_before = vhp_free_frames(memory);
        vhp_job_start(&compactor->job);
    }
}

uint64_t vhp_compactor_batches(const VhpCompactor *compactor, uint32_t node)
{
    return compactor->batches[node];
}

VhpCompactor *vhp_compactor_new(const VhpFleet *fleet)
{
    VhpCompactor *compactor = g_new0(VhpCompactor, 1);

    compactor->fleet = fleet;
    compactor->job =
        (VhpJob){ .work = compact, .done = compacted, .opaque = compactor };
    return compactor;
}

void vhp_compactor_free(VhpCompactor *compactor)
{
    vhp_job_abandon(&compactor->job);
    g_free(compactor);
}
