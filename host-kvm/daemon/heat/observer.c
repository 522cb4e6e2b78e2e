/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "heat/observer.h"

#include "io/clock.h"
#include "io/job.h"
#include "io/log.h"
#include "heat/sampler.h"

#define MAX_FRAMES 131072 /* of all VMs together: 256 GiB */
#define MAX_CPU_PERCENT 10
#define RETRY_MS 30000

/* One VM in one pass. The VM may be gone by the end of it. */
typedef struct Target {
    uint64_t vm_id;
    uint64_t layout_serial;
    pid_t pid;
    uint64_t start_time;
    GArray *windows;
    uint64_t frames;
    bool *used;
    GError *error;
} Target;

struct VhpObserver {
    VhpFleet *fleet;
    VhpRounds *rounds;
    guint timer;
    int64_t started_ms;
    const char *name;
    char *error;

    /* These belong to the job while it runs. */
    VhpJob job;
    VhpObserve wanted;
    VhpObserve opened; /* what was wanted when the tracker was opened */
    unsigned wanted_sample_ms;
    VhpTrackerSetup setup;
    VhpSampler sampler;
    GPtrArray *targets;
    GError *failure;
};

static void target_free(void *data)
{
    Target *target = data;

    g_array_unref(target->windows);
    g_free(target->used);
    g_clear_error(&target->error);
    g_free(target);
}

static void close_tracker(VhpObserver *observer)
{
    if (observer->sampler.tracker) {
        observer->sampler.ops->close(observer->sampler.tracker);
        observer->sampler.tracker = NULL;
    }
}

static bool try_tracker(VhpObserver *observer, const VhpTrackerOps *ops,
                        GError **error)
{
    observer->sampler.ops = ops;
    observer->sampler.tracker = ops->open(&observer->setup, error);
    return observer->sampler.tracker;
}

static bool open_tracker(VhpObserver *observer, GError **error)
{
    g_autoptr(GError) first = NULL;

    observer->opened = observer->wanted;
    observer->setup.sample_ms = observer->wanted_sample_ms;
    if (observer->wanted == VHP_OBSERVE_IDLE_PAGES) {
        return try_tracker(observer, &vhp_idle_page_tracker, error);
    }
    /* Idle page tracking comes first, as it is exact. */
    if ((observer->wanted == VHP_OBSERVE_AUTO &&
         try_tracker(observer, &vhp_idle_page_tracker, &first)) ||
        try_tracker(observer, &vhp_damon_tracker, error)) {
        return true;
    }
    if (first) {
        g_prefix_error(error, "%s; ", first->message);
    }
    return false;
}

static void sample(void *opaque)
{
    VhpObserver *observer = opaque;
    VhpSampler *sampler = &observer->sampler;

    if (!observer->targets->len || observer->wanted != observer->opened ||
        observer->wanted_sample_ms != observer->setup.sample_ms) {
        close_tracker(observer);
    }
    if (!observer->targets->len ||
        (!sampler->tracker && !open_tracker(observer, &observer->failure))) {
        return;
    }
    if (sampler->ops->refresh &&
        !sampler->ops->refresh(sampler->tracker, &observer->failure)) {
        close_tracker(observer);
        return;
    }
    for (guint i = 0; i < observer->targets->len; i++) {
        Target *target = observer->targets->pdata[i];

        if (!target->error) {
            vhp_sample_process(sampler, target->pid, target->start_time,
                               target->windows, target->used, &target->error);
        }
    }
}

static void send_heat(VhpVm *vm)
{
    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(VhpLinkRun));
    const VhpHistory *history = vm->histories;
    VhpLinkRun *last = NULL;

    for (guint i = 0; i < vm->windows->len; i++) {
        const VhpLinkWindow *window =
            &g_array_index(vm->windows, VhpLinkWindow, i);

        for (uint64_t j = 0; j < window->count; j++) {
            VhpLinkRun run = { .first = window->first + j,
                               .count = 1,
                               .heat = vhp_history_heat(history++) };

            if (j && last && last->heat == run.heat) {
                last->count++;
            } else {
                g_array_append_val(runs, run);
                last = &g_array_index(runs, VhpLinkRun, runs->len - 1);
            }
        }
    }
    for (guint i = 0; i < runs->len; i += VHP_LINK_MAX_RUNS) {
        vhp_vm_send(vm, VHP_LINK_HEAT, NULL,
                    &g_array_index(runs, VhpLinkRun, i),
                    MIN(runs->len - i, VHP_LINK_MAX_RUNS));
    }
}

static void record(const VhpObserver *observer, VhpVm *vm, const Target *target)
{
    if (!target || target->error ||
        target->layout_serial != vm->layout_serial) {
        if (vm->histories) {
            g_clear_pointer(&vm->histories, g_free);
            vhp_round_request(observer->rounds);
        }
    } else if (!vm->histories) {
        /* The first sample has no start, so it only arms the tracker. */
        vm->histories = g_new0(VhpHistory, target->frames);
        vhp_round_request(observer->rounds);
    } else {
        for (uint64_t i = 0; i < target->frames; i++) {
            vhp_history_record(&vm->histories[i], target->used[i],
                               observer->fleet->config->alpha_percent);
        }
        if (!vhp_channel_is_backlogged(vm->channel)) {
            send_heat(vm);
        }
    }
}

static uint64_t frames_to_observe(const VhpConfig *config, const VhpVm *vm)
{
    uint64_t frames = 0;

    if (config->observe == VHP_OBSERVE_OFF ||
        vm->report.state == VHP_STATE_STATIC ||
        (vm->report.heat_source == VHP_HEAT_SOURCE_GUEST &&
         vm->settings.trust_guest)) {
        return 0;
    }
    for (guint i = 0; i < vm->windows->len; i++) {
        frames += g_array_index(vm->windows, VhpLinkWindow, i).count;
    }
    return frames;
}

static const Target *find_target(const VhpObserver *observer, const VhpVm *vm)
{
    for (guint i = 0; i < observer->targets->len && !observer->failure; i++) {
        const Target *target = observer->targets->pdata[i];

        if (target->vm_id == vm->id) {
            return target;
        }
    }
    return NULL;
}

static int compare_sizes(const void *a, const void *b)
{
    const Target *left = *(Target *const *)a;
    const Target *right = *(Target *const *)b;

    return (left->frames > right->frames) - (left->frames < right->frames);
}

/* The smallest first, so that a VM cannot crowd others out by boasting. */
static void allot_room(GPtrArray *targets)
{
    uint64_t room = MAX_FRAMES;

    g_ptr_array_sort(targets, compare_sizes);
    for (guint i = 0; i < targets->len; i++) {
        Target *target = targets->pdata[i];

        if (target->frames > room) {
            g_set_error(&target->error, VHP_ERROR, 0,
                        "at most 256 GiB are observed");
        } else {
            target->used = g_new(bool, target->frames);
            room -= target->frames;
        }
    }
}

static gboolean start_pass(void *data)
{
    VhpObserver *observer = data;
    const VhpFleet *fleet = observer->fleet;

    for (guint i = 0; i < fleet->vms->len; i++) {
        const VhpVm *vm = fleet->vms->pdata[i];
        uint64_t frames = frames_to_observe(fleet->config, vm);

        if (!frames) {
            continue;
        }

        Target *target = g_new0(Target, 1);

        target->vm_id = vm->id;
        target->layout_serial = vm->layout_serial;
        target->pid = vm->peer.pid;
        target->start_time = vm->start_time;
        target->windows = g_array_ref(vm->windows);
        target->frames = frames;
        g_ptr_array_add(observer->targets, target);
    }
    allot_room(observer->targets);
    observer->timer = 0;
    observer->started_ms = vhp_monotonic_ms();
    observer->wanted = fleet->config->observe;
    observer->wanted_sample_ms = fleet->config->sample_ms;
    vhp_job_start(&observer->job);
    return G_SOURCE_REMOVE;
}

static void schedule_next(VhpObserver *observer)
{
    int64_t due_ms =
        observer->started_ms + (int64_t)observer->fleet->config->sample_ms;
    int64_t rest_ms =
        (int64_t)(observer->job.cpu_ns / 1000000 * 100 / MAX_CPU_PERCENT);
    int64_t wait_ms = MAX(due_ms - vhp_monotonic_ms(), rest_ms);

    observer->timer = g_timeout_add(observer->failure ? RETRY_MS : wait_ms,
                                    start_pass, observer);
}

static void sampled(void *opaque)
{
    VhpObserver *observer = opaque;
    const GPtrArray *vms = observer->fleet->vms;
    char *error =
        g_strdup(observer->failure ? observer->failure->message : NULL);

    for (guint i = 0; i < vms->len; i++) {
        VhpVm *vm = vms->pdata[i];
        const Target *target = find_target(observer, vm);

        record(observer, vm, target);
        if (target && target->error && !error) {
            error = g_strdup_printf("VM '%s': %s", vm->domain,
                                    target->error->message);
        }
    }
    if (error && g_strcmp0(error, observer->error) != 0) {
        vhp_log_peer("cannot observe heat: %s", error);
    }
    g_free(observer->error);
    observer->error = error;
    observer->name =
        observer->sampler.tracker ? observer->sampler.ops->name : NULL;
    if (observer->targets->len) {
        schedule_next(observer);
    }
    g_clear_error(&observer->failure);
    g_ptr_array_set_size(observer->targets, 0);
    vhp_observer_wake(observer);
}

void vhp_observer_wake(VhpObserver *observer)
{
    const GPtrArray *vms = observer->fleet->vms;

    for (guint i = 0; i < vms->len && !observer->timer && !observer->job.thread;
         i++) {
        if (frames_to_observe(observer->fleet->config, vms->pdata[i])) {
            start_pass(observer);
        }
    }
}

void vhp_observer_reconsider(VhpObserver *observer)
{
    if (observer->timer) {
        g_source_remove(observer->timer);
        start_pass(observer);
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
    VhpFleet *fleet = rounds->fleet;
    VhpObserver *observer = g_new0(VhpObserver, 1);

    observer->fleet = fleet;
    observer->rounds = rounds;
    observer->job =
        (VhpJob){ .work = sample, .done = sampled, .opaque = observer };
    observer->setup.root = fleet->options.root;
    observer->setup.runtime_dir = fleet->options.runtime_dir;
    observer->sampler.root = fleet->options.root;
    observer->targets = g_ptr_array_new_with_free_func(target_free);
    vhp_damon_release(&observer->setup);
    return observer;
}

void vhp_observer_free(VhpObserver *observer)
{
    vhp_job_abandon(&observer->job);
    close_tracker(observer);
    g_clear_handle_id(&observer->timer, g_source_remove);
    g_clear_error(&observer->failure);
    g_ptr_array_unref(observer->targets);
    g_free(observer->error);
    g_free(observer);
}
