/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "heat/observer.h"

#include <unistd.h>

#include "heat/connection.h"
#include "heat/windows.h"
#include "io/clock.h"
#include "io/job.h"
#include "io/log.h"

#define RETRY_MS 10000
/* KSM may just have started, so the first heat is urgent. */
#define FIRST_SAMPLE_MS 500
/* DAMON's work grows with the square of this. */
#define MAX_VMS_PER_SAMPLE 32
/* A map takes memory, so a layout may be only so many times the host's RAM. */
#define MAX_OVERCOMMIT 64

/* The VM behind a target. It may be gone by the end of a sample. */
typedef struct Subject {
    uint64_t vm_id;
    uint64_t layout_serial;
    /* A VM gets its map only once a sample has worked. Or NULL. */
    VhpHeatMap *new_map;
} Subject;

/* A VM that could not be observed */
typedef struct Failure {
    uint64_t vm_id;
    int64_t retry_ms;
} Failure;

struct VhpObserver {
    VhpFleet *fleet;
    VhpRounds *rounds;
    uint64_t host_frames;
    guint timer;
    int64_t timer_ms; /* when it fires */
    int64_t not_before_ms; /* for the next sample */
    VhpPass pass; /* of the last sample */
    VhpPass payer; /* whose quota is charged for it */
    VhpCpuQuota quotas[VHP_PASS_COUNT];
    GHashTable *failures; /* Failure, by its first member */
    char *name;
    char *error; /* of the latest failure */
    GArray *subjects; /* one for each target */

    /* These belong to the job while it runs. */
    VhpJob job;
    int fd; /* to the observer, or -1 */
    VhpSample *sample;
    GError *lost; /* why the observer did not answer */
};

static bool needs_heat(const VhpObserver *observer, const VhpVm *vm)
{
    return observer->fleet->config->observe != VHP_OBSERVE_OFF &&
           !(vm->report.flags & VHP_REPORT_F_NO_HEAT) &&
           vm->report.state != VHP_STATE_STATIC &&
           (vm->report.heat_source != VHP_HEAT_SOURCE_GUEST ||
            !vm->settings.trust_guest) &&
           vhp_windows_frames(vm);
}

static void forget_heat(VhpObserver *observer, VhpVm *vm)
{
    if (vm->heat) {
        g_clear_pointer(&vm->heat, g_free);
        vhp_round_request(observer->rounds);
    }
}

/* With @is_own, the cause lies with this VM alone. */
static void fail(VhpObserver *observer, VhpVm *vm, const char *cause,
                 bool is_own)
{
    Failure failure = { vm->id, vhp_monotonic_ms() + RETRY_MS };
    char *error = is_own ? g_strdup_printf("VM '%s': %s", vm->domain, cause) :
                           g_strdup(cause);

    if (g_strcmp0(error, observer->error) != 0) {
        vhp_log_peer("cannot observe heat: %s", error);
    }
    g_free(observer->error);
    observer->error = error;
    g_hash_table_add(observer->failures, g_memdup2(&failure, sizeof(failure)));
    forget_heat(observer, vm);
}

/* From when on a pass has work in this VM, or INT64_MAX */
static int64_t vm_due_ms(const VhpObserver *observer, const VhpVm *vm,
                         VhpPass pass)
{
    const Failure *failure = g_hash_table_lookup(observer->failures, &vm->id);

    if (vm->heat) {
        return vhp_heat_map_due_ms(vm->heat, pass);
    }
    if (pass != VHP_PASS_FOLLOW_UP || !needs_heat(observer, vm)) {
        return INT64_MAX;
    }
    return failure ? failure->retry_ms : 0;
}

static VhpCpuShare share_of(const VhpObserver *observer, VhpPass pass)
{
    const GPtrArray *vms = observer->fleet->vms;
    uint64_t frames = 0;

    for (guint i = 0; i < vms->len; i++) {
        const VhpVm *vm = vms->pdata[i];

        frames += vm->heat ? vm->heat->count : 0;
    }
    return vhp_pass_share(pass, MIN(frames, observer->host_frames));
}

static int64_t pass_due_ms(const VhpObserver *observer, VhpPass pass)
{
    const GPtrArray *vms = observer->fleet->vms;
    int64_t due_ms = INT64_MAX;
    int64_t paid_ms = vhp_quota_refilled_ms(&observer->quotas[pass],
                                            share_of(observer, pass), 0);

    for (guint i = 0; i < vms->len; i++) {
        int64_t vm_ms = vm_due_ms(observer, vms->pdata[i], pass);

        due_ms = MIN(due_ms, vm_ms);
    }
    return MAX(due_ms, MAX(paid_ms, observer->not_before_ms));
}

static int compare_waits(const void *a, const void *b)
{
    const VhpHeatMap *left = (*(VhpVm *const *)a)->heat;
    const VhpHeatMap *right = (*(VhpVm *const *)b)->heat;
    int64_t left_ms = left ? left->chosen_ms : 0;
    int64_t right_ms = right ? right->chosen_ms : 0;

    return (left_ms > right_ms) - (left_ms < right_ms);
}

static int compare_sizes(const void *a, const void *b)
{
    uint64_t left = vhp_windows_frames(*(VhpVm *const *)a);
    uint64_t right = vhp_windows_frames(*(VhpVm *const *)b);

    return (left > right) - (left < right);
}

/* Returns the VMs that have waited longest, with the smallest first. */
static GPtrArray *choose_vms(const VhpObserver *observer, int64_t now_ms)
{
    GPtrArray *chosen = g_ptr_array_new();

    for (guint i = 0; i < observer->fleet->vms->len; i++) {
        VhpVm *vm = observer->fleet->vms->pdata[i];

        if (vm_due_ms(observer, vm, observer->pass) <= now_ms &&
            !vhp_channel_is_backlogged(vm->channel)) {
            g_ptr_array_add(chosen, vm);
        }
    }
    g_ptr_array_sort(chosen, compare_waits);
    g_ptr_array_set_size(chosen, (int)MIN(chosen->len, MAX_VMS_PER_SAMPLE));
    g_ptr_array_sort(chosen, compare_sizes);
    return chosen;
}

/* Returns NULL if the VM is too large. */
static VhpHeatMap *new_map(const VhpObserver *observer, const VhpVm *vm)
{
    uint64_t frames = vhp_windows_frames(vm);
    VhpHeatMap *map = frames / MAX_OVERCOMMIT <= observer->host_frames ?
                          g_try_malloc0(vhp_heat_map_bytes(frames)) :
                          NULL;

    if (map) {
        map->count = frames;
    }
    return map;
}

/*
 * Adds the VM's next frames to the sample. Returns how much of @room is left.
 */
static uint32_t add_vm(VhpObserver *observer, VhpVm *vm, uint32_t room,
                       int64_t now_ms)
{
    Subject subject = { vm->id, vm->layout_serial,
                        vm->heat ? NULL : new_map(observer, vm) };
    VhpHeatMap *map = vm->heat ?: subject.new_map;
    g_autoptr(GArray) looks =
        g_array_sized_new(false, false, sizeof(VhpLook), room);
    VhpTarget *target;
    size_t count;

    if (!map) {
        fail(observer, vm, "it claims far more memory than the host has", true);
        return room;
    }
    count = vhp_heat_map_choose(map, observer->pass,
                                observer->fleet->config->sample_ms, now_ms,
                                &room, (VhpLook *)looks->data);
    if (!count) {
        g_free(subject.new_map);
        return room;
    }
    if (vhp_heat_map_payer(map, observer->pass) == observer->pass) {
        observer->payer = observer->pass;
    }
    target = vhp_sample_add(observer->sample, vm->peer.pid, vm->start_time);
    g_array_append_vals(target->looks, looks->data, count);
    vhp_windows_locate(vm, target);
    g_array_append_val(observer->subjects, subject);
    return room;
}

/*
 * Each VM gets an equal part of a sample, and what smaller VMs leave. A VM that
 * overstates its size therefore cannot reduce another VM's part.
 */
static void build_sample(VhpObserver *observer, int64_t now_ms)
{
    const VhpConfig *config = observer->fleet->config;
    g_autoptr(GPtrArray) vms = choose_vms(observer, now_ms);
    uint32_t room = VHP_SAMPLE_FRAMES;

    observer->payer = VHP_PASS_SWEEP;
    observer->sample = vhp_sample_new(
        config->observe, observer->fd >= 0 ?
                             config->sample_ms :
                             MIN(config->sample_ms, FIRST_SAMPLE_MS));
    for (guint i = 0; i < vms->len; i++) {
        uint32_t part = room / (vms->len - i);

        room -= part - add_vm(observer, vms->pdata[i], part, now_ms);
    }
}

static void ask(void *opaque)
{
    VhpObserver *observer = opaque;

    if (!vhp_sample_ask(observer->fd, observer->sample, &observer->lost)) {
        g_prefix_error(&observer->lost, "virtio-hugepage-observer: ");
    }
}

static void record(VhpObserver *observer, VhpVm *vm)
{
    for (guint i = 0; i < observer->subjects->len; i++) {
        Subject *subject = &g_array_index(observer->subjects, Subject, i);
        const VhpTarget *target = observer->sample->targets->pdata[i];

        if (subject->vm_id != vm->id ||
            subject->layout_serial != vm->layout_serial) {
            continue;
        }
        if (target->error) {
            fail(observer, vm, target->error, true);
            return;
        }
        if (subject->new_map) {
            vm->heat = g_steal_pointer(&subject->new_map);
            /*
             * The engine takes heat for a new grant, so the next must be sent.
             */
            g_clear_pointer(&vm->grant, g_bytes_unref);
            g_hash_table_remove(observer->failures, &vm->id);
            vhp_round_request(observer->rounds);
        }
        vhp_windows_record(vm, target, observer->fleet->config->alpha_percent);
    }
}

static void clear_sample(VhpObserver *observer)
{
    for (guint i = 0; i < observer->subjects->len; i++) {
        g_free(g_array_index(observer->subjects, Subject, i).new_map);
    }
    g_array_set_size(observer->subjects, 0);
    g_clear_error(&observer->lost);
    g_clear_pointer(&observer->sample, vhp_sample_free);
}

static void end_sample(void *opaque)
{
    VhpObserver *observer = opaque;
    const VhpSample *sample = observer->sample;
    const char *cause =
        observer->lost ? observer->lost->message : sample->error;

    for (guint i = 0; i < observer->fleet->vms->len; i++) {
        VhpVm *vm = observer->fleet->vms->pdata[i];

        if (!cause) {
            record(observer, vm);
        } else if (needs_heat(observer, vm)) {
            fail(observer, vm, cause, false);
        }
    }
    if (sample->tracker) {
        g_free(observer->name);
        observer->name = g_strdup(sample->tracker);
    }
    vhp_quota_charge(&observer->quotas[observer->payer],
                     share_of(observer, observer->payer), sample->cpu_ns,
                     vhp_monotonic_ms());
    clear_sample(observer);
    vhp_observer_wake(observer);
}

static gboolean start_sample(void *data)
{
    VhpObserver *observer = data;
    int64_t now_ms = vhp_monotonic_ms();
    VhpPass other = !observer->pass;

    /* If both passes are due, they take turns. */
    if (pass_due_ms(observer, other) <=
        MAX(pass_due_ms(observer, observer->pass), now_ms)) {
        observer->pass = other;
    }
    observer->timer = 0;
    build_sample(observer, MAX(now_ms, observer->timer_ms));
    observer->not_before_ms = now_ms + observer->sample->sample_ms;
    if (observer->subjects->len && observer->fd < 0) {
        observer->fd =
            vhp_observer_connect(&observer->fleet->options, &observer->lost);
    }
    if (observer->subjects->len && observer->fd >= 0) {
        vhp_job_start(&observer->job);
    } else {
        end_sample(observer);
    }
    return G_SOURCE_REMOVE;
}

/* Lets go of all that no VM needs any more, down to the observer's process. */
static void tidy(VhpObserver *observer)
{
    g_autoptr(GHashTable) old = g_steal_pointer(&observer->failures);
    bool observing = false;

    observer->failures =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    for (guint i = 0; i < observer->fleet->vms->len; i++) {
        VhpVm *vm = observer->fleet->vms->pdata[i];
        void *failure;

        if (!needs_heat(observer, vm)) {
            forget_heat(observer, vm);
        } else if (g_hash_table_steal_extended(old, &vm->id, &failure, NULL)) {
            g_hash_table_add(observer->failures, failure);
        } else {
            observing = true;
        }
    }
    if (!g_hash_table_size(observer->failures)) {
        g_clear_pointer(&observer->error, g_free);
    }
    if (!observing) {
        g_clear_pointer(&observer->name, g_free);
        if (observer->fd >= 0) {
            close(observer->fd);
            observer->fd = -1;
        }
    }
}

void vhp_observer_wake(VhpObserver *observer)
{
    int64_t follow_up_ms, sweep_ms, due_ms, now_ms = vhp_monotonic_ms();

    if (observer->job.thread) {
        return;
    }
    tidy(observer);
    follow_up_ms = pass_due_ms(observer, VHP_PASS_FOLLOW_UP);
    sweep_ms = pass_due_ms(observer, VHP_PASS_SWEEP);
    due_ms = MIN(follow_up_ms, sweep_ms);

    g_clear_handle_id(&observer->timer, g_source_remove);
    if (due_ms != INT64_MAX) {
        observer->timer_ms = MAX(due_ms, now_ms);
        observer->timer = g_timeout_add(
            MIN(observer->timer_ms - now_ms, G_MAXINT), start_sample, observer);
    }
}

void vhp_observer_reconsider(VhpObserver *observer)
{
    GHashTableIter iter;
    void *failure;

    g_hash_table_iter_init(&iter, observer->failures);
    while (g_hash_table_iter_next(&iter, &failure, NULL)) {
        ((Failure *)failure)->retry_ms = 0;
    }
    observer->not_before_ms = 0;
    vhp_observer_wake(observer);
}

const char *vhp_observer_name(const VhpObserver *observer)
{
    return observer->name;
}

const char *vhp_observer_error(const VhpObserver *observer)
{
    return observer->error;
}

static uint64_t host_frames(const char *root)
{
    g_autofree char *text = vhp_procfs_read(root, NULL, "proc/meminfo");
    uint64_t kib;

    return vhp_procfs_field(text, "MemTotal:", &kib) ?
               kib / (VHP_FRAME_BYTES / 1024) :
               UINT64_MAX;
}

VhpObserver *vhp_observer_new(VhpRounds *rounds)
{
    VhpObserver *observer = g_new0(VhpObserver, 1);

    observer->fleet = rounds->fleet;
    observer->rounds = rounds;
    observer->fd = -1;
    observer->host_frames = host_frames(rounds->fleet->options.root);
    observer->failures =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    observer->job =
        (VhpJob){ .work = ask, .done = end_sample, .opaque = observer };
    observer->subjects = g_array_new(false, false, sizeof(Subject));
    return observer;
}

void vhp_observer_free(VhpObserver *observer)
{
    if (observer->fd >= 0) {
        shutdown(observer->fd, SHUT_RDWR);
        vhp_job_abandon(&observer->job);
        close(observer->fd);
    }
    g_clear_handle_id(&observer->timer, g_source_remove);
    clear_sample(observer);
    g_array_unref(observer->subjects);
    g_hash_table_unref(observer->failures);
    g_free(observer->name);
    g_free(observer->error);
    g_free(observer);
}
