/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "driver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Linux 6.1 has it, but not every C library that runs on it. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define SURVEY_TRIES 4

/*
 * An open device keeps the module from unloading, so it is closed before the
 * agent does anything that can wait for another process.
 */
static int ask(unsigned long command, void *argument)
{
    int driver = open(DRIVER_PATH, O_RDWR | O_CLOEXEC);
    int error = driver < 0 || ioctl(driver, command, argument) < 0 ? -errno : 0;

    if (driver >= 0) {
        close(driver);
    }
    return error;
}

int driver_read_state(struct vh_agent_state *state)
{
    int error = ask(VH_AGENT_STATE, state);

    if (error == -ENOTTY || (!error && state->version != VH_AGENT_VERSION)) {
        return -EPROTO;
    }
    return error;
}

const char *driver_error_text(int error)
{
    switch (-error) {
    case ENOENT:
    case ENODEV:
    case ENXIO:
        return "the VM has no virtio-hugepage device and no relay, or the "
               "virtio_hugepage module is not loaded";
    case EACCES:
    case EPERM:
        return "it needs root, outside any container";
    case EPROTO:
        return "the loaded module and the agent are of different releases: "
               "upgrade both, then reload the module or reboot";
    default:
        return strerror(-error);
    }
}

int driver_update_tracker(VhpTracker *tracker, uint64_t *sequence)
{
    struct vh_agent_survey survey = { .count = tracker->range_count };
    int error = -EAGAIN;

    for (int i = 0; i < SURVEY_TRIES && error == -EAGAIN; i++) {
        struct vh_agent_range *ranges;

        survey.room = survey.count + survey.count / 8 + 1;
        ranges = calloc(survey.room, sizeof(*ranges));
        survey.ranges = (uintptr_t)ranges;
        error = ranges ? ask(VH_AGENT_SURVEY, &survey) : -ENOMEM;
        if (!error && survey.count > survey.room) {
            error = -EAGAIN;
        } else if (!error &&
                   !vhp_tracker_update(tracker, ranges, survey.count)) {
            error = -ENOMEM;
        }
        free(ranges);
    }
    if (!error) {
        *sequence = survey.sequence;
    }
    return error;
}

int driver_inspect(VhpRange *range)
{
    struct vh_agent_range seen = range->seen;
    int error = ask(VH_AGENT_INSPECT, &seen);

    if (!error) {
        vhp_range_inspected(range, &seen);
    }
    return error;
}

int driver_describe(uint32_t pid, struct vh_agent_process *process)
{
    *process = (struct vh_agent_process){ .pid = pid };
    return ask(VH_AGENT_PROCESS, process);
}

int driver_prefault(const struct vh_agent_process *process,
                    VhpAddressSpan piece)
{
    struct vh_agent_prefault request = {
        .space = process->space,
        .address = piece.start,
        .pid = process->pid,
        .pages = (piece.end - piece.start) / VHP_PAGE_BYTES,
    };

    return ask(VH_AGENT_PREFAULT, &request);
}

int driver_advise(struct vh_agent_advice advice)
{
    return ask(VH_AGENT_ADVISE, &advice);
}

int driver_request_survey(uint32_t interval_ms)
{
    return ask(VH_AGENT_REQUEST, &interval_ms);
}

int process_open(uint32_t pid)
{
    long pidfd = syscall(SYS_pidfd_open, pid, 0);

    return pidfd < 0 ? -errno : (int)pidfd;
}

static int advise(int pidfd, uint64_t address, size_t bytes, int advice)
{
    struct iovec span = { (void *)(uintptr_t)address, bytes };

    return syscall(SYS_process_madvise, pidfd, &span, 1, advice, 0) < 0 ?
               -errno :
               0;
}

int range_collapse(int pidfd, const VhpRange *range)
{
    return advise(pidfd, range->seen.address, VHP_RANGE_BYTES, MADV_COLLAPSE);
}

/* The kernel splits a huge page to age a part of it. */
int range_split(int pidfd, const VhpRange *range)
{
    uint64_t page = vhp_range_stranded(range) ? range->seen.stranded_at : 0;

    return advise(pidfd, range->seen.address + page * VHP_PAGE_BYTES,
                  VHP_PAGE_BYTES, MADV_COLD);
}
