/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "prefault.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"
#include "observe.h"

typedef struct Target {
    Agent *agent;
    struct vh_agent_process process;
} Target;

static bool fault_piece(void *opaque, VhpAddressSpan piece)
{
    Target *target = opaque;
    Agent *agent = target->agent;
    VhpGuestMemory memory = system_memory();

    if (!agent_has_time(agent) ||
        !vhp_eager_affordable(&agent->guest.rules, memory.available_mib,
                              memory.total_mib)) {
        return false;
    }

    int error = driver_prefault(&target->process, piece);

    if (agent->verbose) {
        warnx("prefault pid %u at %#" PRIx64 ": %" PRIu64 " pages: %s",
              target->process.pid, piece.start,
              (piece.end - piece.start) / VHP_PAGE_BYTES,
              error ? strerror(-error) : "done");
    }
    /* What the driver refuses to touch, it will refuse again. */
    return !error || error == -EFAULT;
}

/* Moves the process's entry from @old to the agent, or makes one. */
static EagerProcess *carry_over(Agent *agent, EagerProcess **old,
                                uint64_t space)
{
    while (*old && (*old)->space != space) {
        old = &(*old)->next;
    }

    EagerProcess *entry = *old ?: calloc(1, sizeof(*entry));

    if (entry) {
        *old = entry->next;
        entry->space = space;
        entry->next = agent->eager;
        agent->eager = entry;
    }
    return entry;
}

static void free_entries(EagerProcess *entry)
{
    while (entry) {
        EagerProcess *next = entry->next;

        vhp_eager_clear(&entry->progress);
        free(entry);
        entry = next;
    }
}

static void prefault_process(Agent *agent, EagerProcess **old, uint32_t pid)
{
    const VhpProgram *program = process_program(&agent->settings, pid);
    Target target = { .agent = agent };
    EagerProcess *entry;
    Mappings mappings;

    /* Asking twice shows that no exec came before the space was read. */
    if (!program || !vhp_profile_has(&program->profile, VHP_POLICY_EAGER) ||
        driver_describe(pid, &target.process) ||
        process_program(&agent->settings, pid) != program) {
        return;
    }
    entry = carry_over(agent, old, target.process.space);
    if (entry && agent_has_time(agent) &&
        process_mappings(&target.process, &mappings)) {
        vhp_eager_advance(&entry->progress, &program->profile, mappings.all,
                          mappings.count, fault_piece, &target);
        free(mappings.all);
    }
}

bool agent_has_eager_rows(const Agent *agent)
{
    const VhpAgentSettings *settings = &agent->settings;

    for (size_t i = 0; i < settings->count; i++) {
        if (vhp_profile_has(&settings->programs[i].profile, VHP_POLICY_EAGER)) {
            return true;
        }
    }
    return false;
}

/* A process that has touched nothing yet is in no survey, so this lists all. */
void agent_prefault(Agent *agent)
{
    DIR *all = agent_has_eager_rows(agent) ? opendir("/proc") : NULL;
    EagerProcess *old = agent->eager;
    const struct dirent *item;
    uint64_t pid;

    if (!all) {
        return;
    }
    agent->eager = NULL;
    while ((item = readdir(all))) {
        if (vhp_text_number(item->d_name, 10, &pid)) {
            prefault_process(agent, &old, pid);
        }
    }
    closedir(all);
    free_entries(old);
}

void agent_forget_prefaults(Agent *agent)
{
    free_entries(agent->eager);
    agent->eager = NULL;
}
