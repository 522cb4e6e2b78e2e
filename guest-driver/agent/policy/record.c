/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/record.h"

/* Leaves room for the rows that mappings' edges and eager ranges add */
#define HUGE_ROWS (VHP_PROFILE_MAX_ROWS / 4)

/* Ranges that follow each other, and become one row */
typedef struct Run {
    VhpAddressSpan span;
    uint64_t count;
    uint64_t first_benefit;
    uint64_t total_benefit;
} Run;

typedef struct Recorder {
    VhpProfile *profile;
    VhpPolicy policy;
    const VhpMapping *mapping;
    size_t shortest_run;
    Run run;
    bool complete;
} Recorder;

static void end_run(Recorder *recorder)
{
    Run *run = &recorder->run;

    if (run->count) {
        VhpAddressSpan offsets =
            vhp_mapping_offsets(recorder->mapping, run->span);
        VhpRow row = {
            .policy = recorder->policy,
            .section = recorder->mapping->section,
            .benefit = run->total_benefit / run->count,
            .count = 2,
            .conditions = { { VHP_QUANTITY_SECTION_OFF, '>', offsets.start },
                            { VHP_QUANTITY_SECTION_OFF, '<', offsets.end } },
        };

        recorder->complete &= vhp_profile_add(recorder->profile, &row);
    }
    *run = (Run){ 0 };
}

static void add_range(Recorder *recorder, uint64_t address, uint64_t benefit)
{
    Run *run = &recorder->run;
    bool alike = address == run->span.end &&
                 benefit <= 2 * run->first_benefit &&
                 run->first_benefit <= 2 * benefit;

    if (!alike && run->count >= recorder->shortest_run) {
        end_run(recorder);
    }
    if (!run->count) {
        run->span.start = address;
        run->first_benefit = benefit;
    }
    run->span.end = address + VHP_RANGE_BYTES;
    run->total_benefit += benefit;
    run->count++;
}

bool vhp_record(VhpProfile *profile, VhpPolicy policy, const VhpGuest *guest,
                const VhpProcess *process, const VhpMapping *mappings,
                size_t count, uint32_t cpu_mhz)
{
    bool huge = policy == VHP_POLICY_HUGE;
    Recorder recorder = {
        .profile = profile,
        .policy = policy,
        .shortest_run = 1 + (huge ? process->count / HUGE_ROWS : 0),
        .complete = true,
    };

    for (size_t i = 0; i < count; i++) {
        size_t end = vhp_process_seek(process, mappings[i].span.end);

        recorder.mapping = &mappings[i];
        for (size_t k = vhp_process_seek(process, mappings[i].span.start);
             k < end; k++) {
            const VhpRange *range = &process->ranges[k];

            if (huge && !range->missed) {
                add_range(&recorder, range->seen.address,
                          vhp_range_observed_ns(guest, range) / 1000 * cpu_mhz);
            } else if (!range->missed &&
                       range->seen.mapped == VHP_RANGE_PAGES) {
                add_range(&recorder, range->seen.address, 1);
            }
        }
        end_run(&recorder);
    }
    return recorder.complete;
}
