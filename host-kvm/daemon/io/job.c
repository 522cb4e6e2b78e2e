/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "io/job.h"

static gboolean finish(void *data)
{
    VhpJob *job = data;

    g_thread_join(g_steal_pointer(&job->thread));
    job->done(job->opaque);
    return G_SOURCE_REMOVE;
}

static void *run(void *data)
{
    VhpJob *job = data;

    job->work(job->opaque);
    g_idle_add_full(G_PRIORITY_DEFAULT, finish, job, NULL);
    return NULL;
}

void vhp_job_start(VhpJob *job)
{
    job->thread = g_thread_new("job", run, job);
}

void vhp_job_abandon(VhpJob *job)
{
    if (job->thread) {
        g_thread_join(g_steal_pointer(&job->thread));
        g_idle_remove_by_data(job);
    }
}
