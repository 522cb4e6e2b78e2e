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

#include "lib/procfs.h"
#include "lib/arith.h"
#include "lib/fragmentation.h"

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

/* Zero if it is not there */
static uint64_t field_of(const char *text, const char *key)
{
    uint64_t value = 0;

    vhp_procfs_field(text, key, &value);
    return value;
}

static char *thp_setting(const char *name)
{
    return vhp_procfs_read("/", NULL, VHP_THP_FOLDER "/%s", name);
}

/* The setting for 2 MiB pages, which may defer to the one for all sizes */
static char *thp_setting_for_size(const char *name)
{
    char *mode =
        vhp_procfs_read("/", NULL, VHP_THP_FOLDER "/hugepages-2048kB/%s", name);

    if (mode && !vhp_procfs_chose(mode, "inherit")) {
        return mode;
    }
    g_free(mode);
    return thp_setting(name);
}

static VhpShmemMode shmem_mode(void)
{
    g_autofree char *global = thp_setting("shmem_enabled");
    g_autofree char *mode = thp_setting_for_size("shmem_enabled");

    if (!global || !mode || vhp_procfs_chose(global, "deny")) {
        return VHP_SHMEM_DENY;
    }
    if (vhp_procfs_chose(global, "force")) {
        return VHP_SHMEM_FORCE;
    }
    return vhp_procfs_chose(mode, "never") ? VHP_SHMEM_NEVER :
                                             VHP_SHMEM_ALLOWED;
}

/* MADV_COLLAPSE ignores these settings, so heeding them is up to us. */
void system_read_thp_settings(VhpGuest *guest)
{
    g_autofree char *mode = thp_setting_for_size("enabled");
    g_autofree char *defrag = thp_setting("defrag");
    g_autofree char *in_background = thp_setting("khugepaged/defrag");
    /* This setting came with the splits that free zero pages. */
    g_autofree char *shrinker = thp_setting("shrink_underused");

    guest->thp_enabled = mode && !vhp_procfs_chose(mode, "never");
    guest->thp_always = !mode || vhp_procfs_chose(mode, "always");
    guest->may_defrag = defrag && !vhp_procfs_chose(defrag, "never") &&
                        !g_strcmp0(in_background, "1");
    guest->shmem = shmem_mode();
    guest->split_frees_zeros = shrinker;
}

static uint32_t stall_permille(void)
{
    static const char key[] = "some avg10=";
    g_autofree char *text = vhp_procfs_read("/", NULL, "proc/pressure/memory");

    return text && g_str_has_prefix(text, key) ?
               (uint32_t)(g_ascii_strtod(text + strlen(key), NULL) * 10) :
               0;
}

VhpGuestMemory system_memory(void)
{
    g_autofree char *text = vhp_procfs_read("/", NULL, "proc/meminfo");

    return (VhpGuestMemory){
        .available_mib = field_of(text, "MemAvailable") / 1024,
        .total_mib = field_of(text, "MemTotal") / 1024,
        .free_swap_mib = field_of(text, "SwapFree") / 1024,
        .stall_permille = stall_permille(),
    };
}

static void add_blocks(void *memory, uint64_t node, const char *zone,
                       unsigned order, uint64_t blocks)
{
    vhp_free_memory_add(memory, order, blocks);
}

unsigned system_fmfi_permille(uint64_t booked_frames)
{
    g_autofree char *text = vhp_procfs_read("/", NULL, "proc/buddyinfo");
    VhpFreeMemory memory = { .frame_order = FRAME_ORDER };

    /* Booking takes whole free frames, which would look like fragmentation. */
    vhp_free_memory_add(&memory, FRAME_ORDER, text ? booked_frames : 0);
    vhp_procfs_free_blocks(text, add_blocks, &memory);
    return vhp_fmfi_permille(&memory);
}

unsigned system_busy_percent(CpuTimes *last)
{
    enum {
        IDLE = 3,
        IO_WAIT = 4,
        COLUMNS = 8
    };
    /* Its first line sums up all CPUs: "cpu  12 0 7 ..." */
    g_autofree char *text = vhp_procfs_read("/", NULL, "proc/stat");
    char *at = text ? strchr(text, ' ') : NULL;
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
    g_autofree char *text = vhp_procfs_read("/", NULL, "proc/cpuinfo");

    return (uint32_t)field_of(text, "cpu MHz") ?: USUAL_CPU_MHZ;
}

const VhpProgram *process_program(const VhpAgentSettings *settings,
                                  uint32_t pid)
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

static bool read_mapping(const char *line, VhpAddressSpan *span, unsigned *prot)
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
    g_autofree char *text =
        vhp_procfs_read("/", NULL, "proc/%u/maps", process->pid);
    char *rest = text;
    size_t room = 0;
    bool ok = text;

    *mappings = (Mappings){ 0 };
    while (ok && rest) {
        VhpAddressSpan span;
        unsigned prot;

        if (read_mapping(strsep(&rest, "\n"), &span, &prot)) {
            ok =
                append(mappings, &room, vhp_mapping_place(process, span, prot));
        }
    }
    if (!ok) {
        free(mappings->all);
        *mappings = (Mappings){ 0 };
    }
    return ok;
}
