/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the agent sleeps on */
#ifndef AGENT_EVENTS_H
#define AGENT_EVENTS_H

#include <stdbool.h>

/* Descriptors. Each but @signals is -1 if it cannot be had. */
typedef struct Events {
    int signals;
    /* The driver's news file, which goes away with the driver */
    int news;
    /* A PSI trigger, for tasks that stall on memory */
    int stalls;
    /* inotify, for the driver's device node and for THP's settings */
    int devices;
    int settings;
} Events;

typedef struct Wakeup {
    int signal; /* or 0 */
    bool settings_changed;
} Wakeup;

/* From now on, SIGHUP, SIGINT and SIGTERM arrive through events_wait(). */
void events_open(Events *events);
void events_close(Events *events);

/*
 * Returns at the next event, or after @timeout_ms. Whatever happens after it
 * has returned makes the next call return at once.
 */
Wakeup events_wait(Events *events, int timeout_ms);

#endif
