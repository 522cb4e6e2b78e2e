/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-hugepage-observer: tells the daemon which parts of VMs' memory are in
 * use. That needs root, so it is a process of its own. It talks to the daemon
 * alone, on its standard input, and never reads the memory itself.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "host.h"
#include "self-test.h"

#define EXIT_USAGE 2

typedef struct Observer {
    VhpTrackerSetup setup;
    VhpObserve method; /* that the tracker was opened for */
    const VhpTrackerOps *ops;
    void *tracker; /* or NULL */
} Observer;

static void close_tracker(Observer *observer)
{
    if (observer->tracker) {
        observer->ops->close(g_steal_pointer(&observer->tracker));
    }
}

static bool try_tracker(Observer *observer, const VhpTrackerOps *ops,
                        GError **error)
{
    /* Below another root, there is no such process as this one to test with. */
    bool testable = g_str_equal(observer->setup.root, "/");

    observer->ops = ops;
    observer->tracker = ops->open(&observer->setup, error);
    if (observer->tracker && testable &&
        !vhp_test_tracker(ops, observer->tracker, error)) {
        close_tracker(observer);
    }
    return observer->tracker;
}

static bool open_tracker(Observer *observer, VhpObserve method, GError **error)
{
    g_autoptr(GError) first = NULL;

    if (observer->tracker && observer->method == method) {
        return true;
    }
    close_tracker(observer);
    observer->method = method;
    if (method == VHP_OBSERVE_IDLE_PAGES) {
        return try_tracker(observer, &vhp_idle_page_tracker, error);
    }
    /* Idle page tracking comes first, because it excludes no other user. */
    if ((method == VHP_OBSERVE_AUTO &&
         try_tracker(observer, &vhp_idle_page_tracker, &first)) ||
        try_tracker(observer, &vhp_damon_tracker, error)) {
        return true;
    }
    if (first) {
        g_prefix_error(error, "%s; ", first->message);
    }
    return false;
}

/* Returns whether it found a process that has ended. */
static bool drop_ended(const Observer *observer, const GPtrArray *targets)
{
    bool found = false;

    for (guint i = 0; i < targets->len; i++) {
        VhpTarget *target = targets->pdata[i];

        if (!target->error &&
            (target->pid <= 0 ||
             vhp_process_start_time(observer->setup.root, target->pid) !=
                 target->start_time)) {
            target->error = g_strdup(
                "its process has ended, or is in another pid namespace");
            found = true;
        }
    }
    return found;
}

/*
 * Identities are checked before and after, in case a pid is reused. A process
 * that ends can make the tracker fail for all, so the rest get another try.
 */
static void observe(Observer *observer, VhpSample *sample, GError **error)
{
    drop_ended(observer, sample->targets);
    do {
        g_clear_error(error);
        vhp_track(observer->ops, observer->tracker, observer->setup.root,
                  sample, error);
    } while (drop_ended(observer, sample->targets) && *error);
}

static void take_sample(Observer *observer, VhpSample *sample)
{
    g_autoptr(GError) error = NULL;
    clock_t start = clock();

    if (open_tracker(observer, sample->method, &error)) {
        observe(observer, sample, &error);
        sample->tracker = g_strdup(observer->ops->name);
    }
    sample->cpu_ns += (clock() - start) * (1000000000 / CLOCKS_PER_SEC);
    if (error) {
        sample->error = g_utf8_make_valid(error->message, -1);
        close_tracker(observer);
    }
}

static bool serve(Observer *observer, GError **error)
{
    for (;;) {
        g_autoptr(VhpSample) sample = vhp_sample_receive(STDIN_FILENO, error);

        if (!sample) {
            return !*error;
        }
        take_sample(observer, sample);
        /* The daemon may have hung up meanwhile. */
        if (!vhp_sample_answer(STDIN_FILENO, sample, NULL)) {
            return true;
        }
    }
}

/* Ends the stream, so that DAMON is given back on the usual way out. */
static void hang_up(int signal_number)
{
    shutdown(STDIN_FILENO, SHUT_RDWR);
}

int main(int argc, char **argv)
{
    g_autofree char *root = NULL, *runtime_dir = NULL;
    const GOptionEntry entries[] = {
        { "runtime-dir", 0, 0, G_OPTION_ARG_FILENAME, &runtime_dir,
          "Where to note the kdamond that is ours", "DIR" },
        { "root", 0, 0, G_OPTION_ARG_FILENAME, &root,
          "Find the host's /proc and /sys below DIR", "DIR" },
        { 0 },
    };
    g_autoptr(GOptionContext) context =
        g_option_context_new("- observe heat for virtio-hugepaged");
    g_autoptr(GError) error = NULL;
    Observer observer = { 0 };

    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, &error) || argc > 1 ||
        !runtime_dir) {
        fprintf(stderr, "virtio-hugepage-observer: %s\n",
                error ? error->message :
                        "systemd starts this program: see virtio-hugepaged(8)");
        return EXIT_USAGE;
    }
    observer.setup = (VhpTrackerSetup){ root ?: "/", runtime_dir };
    signal(SIGTERM, hang_up);
    signal(SIGINT, hang_up);

    vhp_damon_release(&observer.setup);
    if (!serve(&observer, &error)) {
        fprintf(stderr, "virtio-hugepage-observer: %s\n", error->message);
    }
    close_tracker(&observer);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
