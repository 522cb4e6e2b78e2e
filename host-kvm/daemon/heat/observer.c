/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "heat/observer.h"

#include "heat/connection.h"
#include "io/clock.h"
#include "io/job.h"
#include "io/log.h"
#include "policy/share/regions.h"
#include "sample.h"

struct VhpHeatMap {
    uint32_t grain;
    VhpRegion regions[];
};

#define MAX_CPU_PERCENT 10
#define RETRY_MS 30000
/* How soon it is noticed that the observer's socket has been switched on */
#define SOCKET_POLL_MS 5000

/* Whose a target is. The VM may be gone by the end of a sample. */
typedef struct Subject {
    uint64_t vm_id;
    uint64_t layout_serial;
} Subject;

struct VhpObserver {
    VhpFleet *fleet;
    VhpRounds *rounds;
    guint timer;
    bool wanted; /* by some VM, when the last sample began */
    int64_t started_ms;
    char *name;
    char *error;
    GArray *subjects; /* one for each target */

    /* These belong to the job while it runs. */
    VhpJob job;
    VhpConnection *connection;
    VhpSample *sample;
    GError *failure;
};

static void ask(void *opaque)
{
    VhpObserver *observer = opaque;

    if (!vhp_sample_ask(observer->connection->fd, observer->sample,
                        &observer->failure)) {
        g_prefix_error(&observer->failure, "virtio-hugepage-observer: ");
    }
}

static void add_run(GArray *runs, VhpLinkRun run)
{
    VhpLinkRun *last =
        runs->len ? &g_array_index(runs, VhpLinkRun, runs->len - 1) : NULL;

    if (last && last->first + last->count == run.first &&
        last->heat == run.heat && last->flags == run.flags) {
        last->count += run.count;
    } else {
        g_array_append_val(runs, run);
    }
}

static void send_heat(VhpVm *vm)
{
    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(VhpLinkRun));
    const VhpRegion *region = vm->regions->regions;

    for (guint i = 0; i < vm->windows->len; i++) {
        const VhpLinkWindow *window =
            &g_array_index(vm->windows, VhpLinkWindow, i);

        for (uint64_t at = 0; at < window->count; at += vm->regions->grain) {
            VhpLinkRun run = { .first = window->first + at,
                               .count = MIN(window->count - at,
                                            vm->regions->grain) };

            vhp_region_describe(region++, vm->regions->grain, &run);
            add_run(runs, run);
        }
    }
    for (guint i = 0; i < runs->len; i += VHP_LINK_MAX_RUNS) {
        vhp_vm_send(vm, VHP_LINK_HEAT, NULL,
                    &g_array_index(runs, VhpLinkRun, i),
                    MIN(runs->len - i, VHP_LINK_MAX_RUNS));
    }
}

static void record(const VhpObserver *observer, VhpVm *vm,
                   const VhpTarget *target)
{
    if (!target || target->error) {
        if (vm->regions) {
            g_clear_pointer(&vm->regions, g_free);
            vhp_round_request(observer->rounds);
        }
    } else if (!vm->regions || vm->regions->grain != target->grain) {
        /* The first sample has no start, so it only arms the tracker. */
        g_free(vm->regions);
        vm->regions = g_malloc0(sizeof(*vm->regions) +
                                target->hits->len * sizeof(VhpRegion));
        vm->regions->grain = target->grain;
        vhp_round_request(observer->rounds);
    } else {
        for (guint i = 0; i < target->hits->len; i++) {
            vhp_region_record(&vm->regions->regions[i], vm->regions->grain,
                              target->hits->data[i], observer->sample->checks,
                              observer->fleet->config->alpha_percent);
        }
        if (!vhp_channel_is_backlogged(vm->channel)) {
            send_heat(vm);
        }
    }
}

static bool needs_observing(const VhpConfig *config, const VhpVm *vm)
{
    return config->observe != VHP_OBSERVE_OFF && vm->windows->len &&
           vm->report.state != VHP_STATE_STATIC &&
           (vm->report.heat_source != VHP_HEAT_SOURCE_GUEST ||
            !vm->settings.trust_guest);
}

static const VhpTarget *find_target(const VhpObserver *observer,
                                    const VhpVm *vm)
{
    for (guint i = 0; i < observer->subjects->len; i++) {
        const Subject *subject = &g_array_index(observer->subjects, Subject, i);

        if (subject->vm_id == vm->id &&
            subject->layout_serial == vm->layout_serial) {
            return observer->sample->targets->pdata[i];
        }
    }
    return NULL;
}

/* Takes the sample to each VM, and returns the first thing that went wrong. */
static char *record_all(const VhpObserver *observer)
{
    const GPtrArray *vms = observer->fleet->vms;
    const char *failure = observer->failure ? observer->failure->message :
                                              observer->sample->error;
    char *error = g_strdup(failure);

    for (guint i = 0; i < vms->len; i++) {
        VhpVm *vm = vms->pdata[i];
        const VhpTarget *target = failure ? NULL : find_target(observer, vm);

        record(observer, vm, target);
        if (target && target->error && !error) {
            error = g_strdup_printf("VM '%s': %s", vm->domain, target->error);
        }
    }
    return error;
}

static gboolean start_sample(void *data);

static int64_t pause_ms(const VhpObserver *observer)
{
    int64_t due_ms = observer->started_ms + observer->sample->sample_ms;
    int64_t rest_ms =
        (int64_t)(observer->sample->cpu_ns / 1000000 * 100 / MAX_CPU_PERCENT);

    if (observer->failure || observer->sample->error) {
        return RETRY_MS;
    }
    return observer->subjects->len ? MAX(due_ms - vhp_monotonic_ms(), rest_ms) :
                                     SOCKET_POLL_MS;
}

static void end_sample(void *opaque)
{
    VhpObserver *observer = opaque;
    const VhpSample *sample = observer->sample;
    bool in_use =
        observer->subjects->len && !observer->failure && !sample->error;
    char *error = record_all(observer);

    if (error && g_strcmp0(error, observer->error) != 0) {
        vhp_log_peer("cannot observe heat: %s", error);
    }
    g_free(observer->error);
    observer->error = error;
    g_free(observer->name);
    observer->name = g_strdup(in_use ? sample->tracker : NULL);
    if (observer->connection && !in_use) {
        vhp_connection_close(g_steal_pointer(&observer->connection), false);
    }
    if (observer->wanted) {
        observer->timer =
            g_timeout_add(pause_ms(observer), start_sample, observer);
    }
    g_clear_error(&observer->failure);
    g_clear_pointer(&observer->sample, vhp_sample_free);
}

static gboolean start_sample(void *data)
{
    VhpObserver *observer = data;
    const VhpFleet *fleet = observer->fleet;
    bool chosen = fleet->config->observe != VHP_UNSET;
    bool allowed = chosen || vhp_observer_has_socket(&fleet->options);

    observer->timer = 0;
    observer->wanted = false;
    observer->started_ms = vhp_monotonic_ms();
    observer->sample =
        vhp_sample_new(chosen ? fleet->config->observe : VHP_OBSERVE_AUTO,
                       fleet->config->sample_ms);
    g_array_set_size(observer->subjects, 0);
    for (guint i = 0; i < fleet->vms->len; i++) {
        const VhpVm *vm = fleet->vms->pdata[i];
        Subject subject = { vm->id, vm->layout_serial };

        observer->wanted |= needs_observing(fleet->config, vm);
        if (allowed && needs_observing(fleet->config, vm)) {
            vhp_sample_add(observer->sample, vm->peer.pid, vm->start_time,
                           vm->windows);
            g_array_append_val(observer->subjects, subject);
        }
    }
    if (observer->subjects->len && !observer->connection) {
        observer->connection =
            vhp_connection_open(&fleet->options, &observer->failure);
    }
    if (observer->subjects->len && observer->connection) {
        vhp_job_start(&observer->job);
    } else {
        end_sample(observer);
    }
    return G_SOURCE_REMOVE;
}

void vhp_observer_wake(VhpObserver *observer)
{
    const GPtrArray *vms = observer->fleet->vms;

    for (guint i = 0; i < vms->len && !observer->timer && !observer->job.thread;
         i++) {
        if (needs_observing(observer->fleet->config, vms->pdata[i])) {
            start_sample(observer);
        }
    }
}

void vhp_observer_reconsider(VhpObserver *observer)
{
    if (observer->timer) {
        g_source_remove(observer->timer);
        start_sample(observer);
    }
}

const char *vhp_observer_name(const VhpObserver *observer)
{
    return observer->name;
}

const char *vhp_observer_error(const VhpObserver *observer)
{
    return observer->error;
}

VhpObserver *vhp_observer_new(VhpRounds *rounds)
{
    VhpObserver *observer = g_new0(VhpObserver, 1);

    observer->fleet = rounds->fleet;
    observer->rounds = rounds;
    observer->job =
        (VhpJob){ .work = ask, .done = end_sample, .opaque = observer };
    observer->subjects = g_array_new(false, false, sizeof(Subject));
    return observer;
}

void vhp_observer_free(VhpObserver *observer)
{
    if (observer->connection) {
        shutdown(observer->connection->fd, SHUT_RDWR);
        vhp_job_abandon(&observer->job);
        vhp_connection_close(observer->connection, true);
    }
    g_clear_handle_id(&observer->timer, g_source_remove);
    g_clear_error(&observer->failure);
    g_clear_pointer(&observer->sample, vhp_sample_free);
    g_array_unref(observer->subjects);
    g_free(observer->name);
    g_free(observer->error);
    g_free(observer);
}
