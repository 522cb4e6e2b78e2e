/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "system.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "share/arith.h"
#include "share/fragmentation.h"

#define THP_FOLDER "/sys/kernel/mm/transparent_hugepage"
#define LINE_BYTES 512
#define FRAME_ORDER 9
#define USUAL_CPU_MHZ 2500
#define DELETED " (deleted)"

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

int64_t system_now_ms(void)
{
    return (int64_t)(clock_ns(CLOCK_MONOTONIC) / 1000000);
}

uint64_t system_own_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* The rest of the first line that starts with @prefix, or NULL */
static char *find_line(const char *path, const char *prefix,
                       char line[LINE_BYTES])
{
    FILE *file = fopen(path, "re");
    char *found = NULL;

    while (file && !found && fgets(line, LINE_BYTES, file)) {
        if (!strncmp(line, prefix, strlen(prefix))) {
            found = line + strlen(prefix);
        }
    }
    if (file) {
        fclose(file);
    }
    return found;
}

static uint64_t find_number(const char *path, const char *name)
{
    char line[LINE_BYTES];
    const char *rest = find_line(path, name, line);

    return rest ? strtoull(rest + strspn(rest, " \t:"), NULL, 10) : 0;
}

/* MADV_COLLAPSE ignores these settings, so heeding them is up to us. */
bool system_thp_enabled(void)
{
    char line[LINE_BYTES];
    const char *mode =
        find_line(THP_FOLDER "/hugepages-2048kB/enabled", "", line);

    if (!mode || strstr(mode, "[inherit]")) {
        mode = find_line(THP_FOLDER "/enabled", "", line);
    }
    return mode && !strstr(mode, "[never]");
}

VhpShmemMode system_shmem_mode(void)
{
    char line[LINE_BYTES];
    const char *mode = find_line(THP_FOLDER "/shmem_enabled", "", line);

    if (!mode || strstr(mode, "[deny]")) {
        return VHP_SHMEM_DENY;
    }
    if (strstr(mode, "[force]")) {
        return VHP_SHMEM_FORCE;
    }
    if (strstr(mode, "[never]")) {
        return VHP_SHMEM_NEVER;
    }
    mode = find_line(THP_FOLDER "/hugepages-2048kB/shmem_enabled", "", line);
    return mode && strstr(mode, "[never]") ? VHP_SHMEM_NEVER :
                                             VHP_SHMEM_ALLOWED;
}

Memory system_memory(void)
{
    return (Memory){ find_number("/proc/meminfo", "MemAvailable") / 1024,
                     find_number("/proc/meminfo", "MemTotal") / 1024 };
}

unsigned system_fmfi_permille(uint64_t booked_frames)
{
    VhpFreeMemory memory = { .frame_order = FRAME_ORDER };
    FILE *file = fopen("/proc/buddyinfo", "re");
    char line[LINE_BYTES];

    /* Booking takes whole free frames, which would look like fragmentation. */
    vhp_free_memory_add(&memory, FRAME_ORDER, file ? booked_frames : 0);
    while (file && fgets(line, sizeof(line), file)) {
        int skipped = 0;
        char *at, *end;

        sscanf(line, "Node %*d, zone %*s%n", &skipped);
        at = line + skipped;
        for (unsigned order = 0; skipped && order < 32; order++, at = end) {
            vhp_free_memory_add(&memory, order, strtoull(at, &end, 10));
        }
    }
    if (file) {
        fclose(file);
    }
    return vhp_fmfi_permille(&memory);
}

unsigned system_busy_percent(CpuTimes *last)
{
    enum {
        IDLE = 3,
        IO_WAIT = 4,
        COLUMNS = 8
    };
    char line[LINE_BYTES];
    char *at = find_line("/proc/stat", "cpu ", line);
    CpuTimes now = { 0 }, before = *last;

    for (int column = 0; at && column < COLUMNS; column++) {
        uint64_t ticks = strtoull(at, &at, 10);

        now.all += ticks;
        now.busy += column == IDLE || column == IO_WAIT ? 0 : ticks;
    }
    *last = now;
    return now.all > before.all ? vhp_excess(now.busy, before.busy) * 100 /
                                      (now.all - before.all) :
                                  100;
}

uint32_t system_cpu_mhz(void)
{
    return (uint32_t)find_number("/proc/cpuinfo", "cpu MHz") ?: USUAL_CPU_MHZ;
}

const VhpProgram *process_program(const VhpSettings *settings, uint32_t pid)
{
    char link[64], path[PATH_MAX];
    ssize_t length, suffix = sizeof(DELETED) - 1;

    if (!settings->count) {
        return NULL;
    }
    snprintf(link, sizeof(link), "/proc/%u/exe", pid);
    length = readlink(link, path, sizeof(path) - 1);
    if (length < 0) {
        return NULL;
    }
    /* An upgrade replaces the file under a process that runs on. */
    if (length > suffix && !memcmp(path + length - suffix, DELETED, suffix)) {
        length -= suffix;
    }
    path[length] = '\0';
    return vhp_settings_program(settings, path);
}

static bool read_mapping(const char *line, VhpSpan *span, unsigned *prot)
{
    char mode[5];
    uint64_t inode;
    int name = 0;

    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %*x %*x:%*x %" SCNu64 " %n",
               &span->start, &span->end, mode, &inode, &name) != 4 ||
        strlen(mode) != 4) {
        return false;
    }
    *prot = (mode[0] == 'r' ? PROT_READ : 0) |
            (mode[1] == 'w' ? PROT_WRITE : 0) |
            (mode[2] == 'x' ? PROT_EXEC : 0);
    /* The other names are the stack's and the kernel's. */
    return !inode && mode[3] == 'p' &&
           (!line[name] || !strncmp(line + name, "[heap]", 6) ||
            !strncmp(line + name, "[anon:", 6));
}

static bool append(Mappings *mappings, size_t *room, VhpMapping mapping)
{
    /* A process that changes its mappings as we read can repeat a part. */
    if (mappings->count &&
        mapping.span.start < mappings->all[mappings->count - 1].span.end) {
        return true;
    }
    if (mappings->count == *room) {
        VhpMapping *all;

        *room = 2 * *room + 64;
        all = reallocarray(mappings->all, *room, sizeof(*all));
        if (!all) {
            return false;
        }
        mappings->all = all;
    }
    mappings->all[mappings->count++] = mapping;
    return true;
}

bool process_mappings(const struct vh_agent_process *process,
                      Mappings *mappings)
{
    char path[64], *line = NULL;
    size_t room = 0, line_room = 0;
    bool ok = true;

    *mappings = (Mappings){ 0 };
    snprintf(path, sizeof(path), "/proc/%u/maps", process->pid);

    FILE *file = fopen(path, "re");

    if (!file) {
        return false;
    }
    while (ok && getline(&line, &line_room, file) > 0) {
        VhpSpan span;
        unsigned prot;

        if (read_mapping(line, &span, &prot)) {
            ok =
                append(mappings, &room, vhp_mapping_place(process, span, prot));
        }
    }
    ok = ok && !ferror(file);
    free(line);
    fclose(file);
    if (!ok) {
        free(mappings->all);
        *mappings = (Mappings){ 0 };
    }
    return ok;
}
