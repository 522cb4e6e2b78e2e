/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slow work, kept off the main thread. */
#ifndef VHP_JOB_H
#define VHP_JOB_H

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

typedef struct VhpJob {
    void (*work)(void *opaque); /* on a thread of its own */
    void (*done)(void *opaque); /* afterwards, on the main thread */
    void *opaque;
    GThread *thread; /* NULL unless it is running */
} VhpJob;

void vhp_job_start(VhpJob *job);

/* Waits for the work, if there is any, and does not call done(). */
void vhp_job_abandon(VhpJob *job);

#endif
