/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "thread.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "gate.h"
#include "interpose.h"

/* This limit is reached only if a new thread has taken the same ID. */
#define REAP_WAIT_MS 10000

static struct {
    void (*run)(void);
    pthread_t handle;
    pid_t id;
    _Atomic pid_t process; /* not a child that QEMU has forked since */
} engine;

static _Thread_local bool is_engine __attribute__((tls_model("initial-exec")));

bool vhp_is_watched(void)
{
    return vhp_gate_is_open() && !is_engine;
}

static void *enter(void *unused)
{
    is_engine = true;
    engine.id = gettid();
    pthread_setname_np(pthread_self(), "virtio-hugepage");
    engine.run();
    return NULL;
}

int vhp_thread_start(void (*run)(void))
{
    sigset_t all, before;
    int error;

    engine.run = run;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(&engine.handle, NULL, enter, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) {
        engine.process = getpid();
    }
    return error;
}

static void end_engine(void)
{
    vhp_gate_stand_down("QEMU has reached its limit on threads");
    pthread_join(engine.handle, NULL);
    /* Linux wakes the joiner first, and stops counting the thread later. */
    for (int i = 0; i < REAP_WAIT_MS && !tgkill(getpid(), engine.id, 0); i++) {
        g_usleep(G_TIME_SPAN_MILLISECOND);
    }
}

/*
 * QEMU aborts if it cannot start a thread. Under RLIMIT_NPROC or a cgroup's
 * pids.max, ours may be the one too many.
 */
VHP_EXPORT int pthread_create(pthread_t *thread,
                              const pthread_attr_t *attributes,
                              void *(*start)(void *), void *argument)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int error = VHP_NEXT(pthread_create)(thread, attributes, start, argument);

    if (error == EAGAIN && engine.process == getpid() && !is_engine) {
        pthread_once(&once, end_engine);
        error = VHP_NEXT(pthread_create)(thread, attributes, start, argument);
    }
    return error;
}
