/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/eager.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "lib/arith.h"

#define LEAST_SPARE_PERCENT 10

typedef struct Pass {
    const VhpProfile *profile;
    VhpFaultFunc *fault;
    void *opaque;
    bool stopped;
    VhpEager next;
} Pass;

bool vhp_eager_affordable(const VhpGuestRules *rules, uint32_t available_mib,
                          uint32_t total_mib)
{
    return available_mib * UINT64_C(100) >
           total_mib *
               vhp_max(2 * rules->pressure_percent, LEAST_SPARE_PERCENT);
}

static uint64_t round_up_to(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static void mark_done(VhpEager *eager, uint64_t start, uint64_t end)
{
    if (eager->count && eager->done[eager->count - 1].end == start) {
        eager->done[eager->count - 1].end = end;
    } else if (start < end) {
        eager->done[eager->count++] = (VhpAddressSpan){ start, end };
    }
}

/* Returns how far it came. */
static uint64_t fault_in(Pass *pass, const VhpMapping *mapping, uint64_t at,
                         uint64_t end)
{
    const VhpRow *row = NULL;
    uint64_t until = 0;

    while (at < end && !pass->stopped) {
        if (at >= until) {
            row = vhp_profile_find(pass->profile, VHP_POLICY_EAGER, mapping, at,
                                   &until);
            until = vhp_min(round_up_to(until, VHP_PAGE_BYTES), end);
        }
        if (!row || !row->benefit) {
            at = until;
            continue;
        }

        VhpAddressSpan piece = {
            at, vhp_min(until, round_up_to(at + 1, VHP_RANGE_BYTES))
        };

        pass->stopped = !pass->fault(pass->opaque, piece);
        at = pass->stopped ? at : piece.end;
    }
    return at;
}

void vhp_eager_advance(VhpEager *eager, const VhpProfile *profile,
                       const VhpMapping *mappings, size_t count,
                       VhpFaultFunc *fault, void *opaque)
{
    /* A span starts where an old one or a mapping does. */
    Pass pass = { profile, fault, opaque,
                  .next.done = calloc(eager->count + count + 1,
                                      sizeof(VhpAddressSpan)) };
    size_t old = 0;

    if (!pass.next.done) {
        return;
    }
    for (const VhpMapping *mapping = mappings; mapping < mappings + count;
         mapping++) {
        uint64_t at = mapping->span.start, end = mapping->span.end;

        /* Allocators reserve addresses first, and make them writable later. */
        while (at < end && mapping->prot & PROT_WRITE) {
            while (old < eager->count && eager->done[old].end <= at) {
                old++;
            }

            VhpAddressSpan done = old < eager->count ?
                                      eager->done[old] :
                                      (VhpAddressSpan){ end, end };
            uint64_t next =
                vhp_min(done.start <= at ? done.end : done.start, end);

            mark_done(&pass.next, at,
                      done.start <= at ? next :
                                         fault_in(&pass, mapping, at, next));
            at = next;
        }
    }
    vhp_eager_clear(eager);
    *eager = pass.next;
}

void vhp_eager_clear(VhpEager *eager)
{
    free(eager->done);
    *eager = (VhpEager){ 0 };
}
