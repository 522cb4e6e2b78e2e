/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "events.h"

#include <err.h>
#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/procfs.h"
#include "virtio_hugepage_agent.h"

static void close_if_open(int *fd)
{
    if (*fd >= 0) {
        close(*fd);
    }
    *fd = -1;
}

/* Acknowledges the driver's news, and reopens the file for a new driver. */
static void read_news(Events *events)
{
    char count[32];

    if (events->news >= 0 &&
        pread(events->news, count, sizeof(count), 0) >= 0) {
        return;
    }
    close_if_open(&events->news);
    events->news = open(VH_AGENT_NEWS, O_RDONLY | O_CLOEXEC);
    if (events->news >= 0 && read(events->news, count, sizeof(count)) < 0) {
        close_if_open(&events->news);
    }
}

static int open_stall_trigger(void)
{
    /* 1% of 2 s, which is the share from which memory counts as short */
    static const char trigger[] = "some 20000 2000000";
    int fd = open("/proc/pressure/memory", O_RDWR | O_NONBLOCK | O_CLOEXEC);

    if (fd >= 0 && write(fd, trigger, sizeof(trigger)) < 0) {
        close_if_open(&fd);
    }
    return fd;
}

void events_open(Events *events)
{
    static const char *const thp_folders[] = {
        "/" VHP_THP_FOLDER,
        "/" VHP_THP_FOLDER "/khugepaged",
        "/" VHP_THP_FOLDER "/hugepages-2048kB",
    };
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    *events = (Events){
        .signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC),
        .news = -1,
        .stalls = open_stall_trigger(),
        .devices = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
        .settings = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
    };
    if (events->signals < 0) {
        err(EXIT_FAILURE, "cannot wait for signals");
    }
    /* If a watch fails, the change is noticed at the next time-out. */
    inotify_add_watch(events->devices, "/dev", IN_CREATE | IN_DELETE);
    for (size_t i = 0; i < G_N_ELEMENTS(thp_folders); i++) {
        inotify_add_watch(events->settings, thp_folders[i], IN_MODIFY);
    }
    read_news(events);
}

void events_close(Events *events)
{
    close_if_open(&events->signals);
    close_if_open(&events->news);
    close_if_open(&events->stalls);
    close_if_open(&events->devices);
    close_if_open(&events->settings);
}

/* Returns whether there were any events. */
static bool drain(int inotify)
{
    char buffer[4096];
    bool any = false;

    while (read(inotify, buffer, sizeof(buffer)) > 0) {
        any = true;
    }
    return any;
}

Wakeup events_wait(Events *events, int timeout_ms)
{
    struct pollfd fds[] = {
        { .fd = events->stalls, .events = POLLPRI },
        { .fd = events->news, .events = POLLPRI },
        { .fd = events->signals, .events = POLLIN },
        { .fd = events->devices, .events = POLLIN },
        { .fd = events->settings, .events = POLLIN },
    };
    struct signalfd_siginfo info;
    Wakeup wakeup = { 0 };

    poll(fds, G_N_ELEMENTS(fds), timeout_ms);
    if (fds[0].revents & POLLERR) {
        close_if_open(&events->stalls);
    }
    drain(events->devices);
    read_news(events);
    wakeup.settings_changed = drain(events->settings);
    if (read(events->signals, &info, sizeof(info)) == sizeof(info)) {
        wakeup.signal = (int)info.ssi_signo;
    }
    return wakeup;
}
