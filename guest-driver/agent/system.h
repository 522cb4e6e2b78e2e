/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What /proc, /sys and the clocks say of the guest and its processes. */
#ifndef AGENT_SYSTEM_H
#define AGENT_SYSTEM_H

#include "policy/mapping.h"
#include "policy/verdict.h"
#include "settings.h"

typedef struct CpuTimes {
    uint64_t busy;
    uint64_t all;
} CpuTimes;

typedef struct Mappings {
    VhpMapping *all;
    size_t count;
} Mappings;

int64_t system_now_ms(void);
uint64_t system_own_cpu_ns(void);

/* What cannot be read counts as the answer that makes the agent do least. */
void system_read_thp_settings(VhpGuest *guest);
VhpGuestMemory system_memory(void);
unsigned system_fmfi_permille(uint64_t booked_frames);
unsigned system_busy_percent(CpuTimes *last);

uint32_t system_cpu_mhz(void);

/* The section for the program that a process runs, or NULL */
const VhpProgram *process_program(const VhpAgentSettings *settings,
                                  uint32_t pid);

/* Its private anonymous mappings, ascending. The caller frees ->all. */
bool process_mappings(const struct vh_agent_process *process,
                      Mappings *mappings);

#endif
