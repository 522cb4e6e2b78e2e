/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "sample.h"

#include <errno.h>

#include "policy/share/regions.h"
#include "policy/share/share.h"

#define QUESTION "(uuua(ita(tt)))"
#define ANSWER "(umsmsuta(msuay))"
#define MAX_MESSAGE (64 << 20)
#define MAX_ADDRESS (UINT64_C(1) << 57)

static void target_free(void *data)
{
    VhpTarget *target = data;

    g_array_unref(target->windows);
    g_byte_array_unref(target->hits);
    g_free(target->error);
    g_free(target);
}

VhpSample *vhp_sample_new(VhpObserve method, uint32_t sample_ms)
{
    VhpSample *sample = g_new0(VhpSample, 1);

    sample->method = method;
    sample->sample_ms = sample_ms;
    sample->targets = g_ptr_array_new_with_free_func(target_free);
    return sample;
}

void vhp_sample_free(VhpSample *sample)
{
    g_ptr_array_unref(sample->targets);
    g_free(sample->error);
    g_free(sample->tracker);
    g_free(sample);
}

VhpTarget *vhp_sample_add(VhpSample *sample, pid_t pid, uint64_t start_time,
                          GArray *windows)
{
    VhpTarget *target = g_new0(VhpTarget, 1);

    target->pid = pid;
    target->start_time = start_time;
    target->windows = g_array_ref(windows);
    target->hits = g_byte_array_new();
    g_ptr_array_add(sample->targets, target);
    return target;
}

static uint64_t regions_of(const VhpTarget *target)
{
    return vhp_count_regions((const VhpLinkWindow *)target->windows->data,
                             target->windows->len, target->grain);
}

void vhp_target_set_grain(VhpTarget *target, uint32_t grain)
{
    target->grain = grain;
    g_byte_array_unref(target->hits);
    target->hits = g_byte_array_new_take(g_malloc0(regions_of(target)),
                                         regions_of(target));
}

/* Takes @floating. */
static bool send_message(int fd, GVariant *floating, GError **error)
{
    g_autoptr(GVariant) message = g_variant_ref_sink(floating);
    uint32_t size = g_variant_get_size(message);

    return (send(fd, &size, sizeof(size), MSG_NOSIGNAL) == sizeof(size) &&
            send(fd, g_variant_get_data(message), size, MSG_NOSIGNAL) ==
                size) ||
           vhp_fail(error, "cannot send: %s", g_strerror(errno));
}

static GVariant *receive_message(int fd, const char *type, GError **error)
{
    g_autoptr(GVariant) message = NULL;
    g_autofree void *data = NULL;
    uint32_t size, version;

    if (recv(fd, &size, sizeof(size), MSG_WAITALL) != sizeof(size)) {
        return NULL;
    }
    data =
        size >= sizeof(version) && size <= MAX_MESSAGE ? g_malloc(size) : NULL;
    if (!data || recv(fd, data, size, MSG_WAITALL) != size) {
        g_set_error(error, VHP_ERROR, 0,
                    "a message of %u bytes is cut short, or over 64 MiB", size);
        return NULL;
    }
    version = *(uint32_t *)data;
    if (version != VHP_SAMPLE_VERSION) {
        g_set_error(error, VHP_ERROR, 0,
                    "the other end speaks version %u, and this one %u", version,
                    VHP_SAMPLE_VERSION);
        return NULL;
    }
    message = g_variant_new_from_data(G_VARIANT_TYPE(type), data, size, false,
                                      g_free, data);
    data = NULL;
    return g_variant_get_normal_form(g_variant_ref_sink(message));
}

static GVariant *build_question(const VhpSample *sample)
{
    GVariantBuilder targets, windows;

    g_variant_builder_init(&targets, G_VARIANT_TYPE("a(ita(tt))"));
    for (guint i = 0; i < sample->targets->len; i++) {
        const VhpTarget *target = sample->targets->pdata[i];

        g_variant_builder_init(&windows, G_VARIANT_TYPE("a(tt)"));
        for (guint j = 0; j < target->windows->len; j++) {
            const VhpLinkWindow *window =
                &g_array_index(target->windows, VhpLinkWindow, j);

            g_variant_builder_add(&windows, "(tt)", window->address,
                                  window->count);
        }
        g_variant_builder_add(&targets, "(ita(tt))", target->pid,
                              target->start_time, &windows);
    }
    return g_variant_new(QUESTION, VHP_SAMPLE_VERSION, sample->method,
                         sample->sample_ms, &targets);
}

static bool read_hits(GVariantIter *answers, VhpTarget *target)
{
    g_autoptr(GVariant) hits = NULL;
    const guint8 *bytes;
    size_t count;

    if (!g_variant_iter_next(answers, "(msu@ay)", &target->error,
                             &target->grain, &hits)) {
        return false;
    }
    bytes = g_variant_get_fixed_array(hits, &count, 1);
    g_byte_array_append(target->hits, bytes, count);
    return target->error || (target->grain && count == regions_of(target));
}

bool vhp_sample_ask(int fd, VhpSample *sample, GError **error)
{
    g_autoptr(GVariantIter) answers = NULL;
    g_autoptr(GVariant) answer = NULL;

    if (send_message(fd, build_question(sample), NULL)) {
        answer = receive_message(fd, ANSWER, error);
    }
    if (!answer) {
        return !*error && vhp_fail(error, "it has ended, or does not answer");
    }
    g_variant_get(answer, ANSWER, NULL, &sample->error, &sample->tracker,
                  &sample->checks, &sample->cpu_ns, &answers);
    for (guint i = 0; i < sample->targets->len && !sample->error; i++) {
        if (!read_hits(answers, sample->targets->pdata[i])) {
            return vhp_fail(error, "its answer does not fit the question");
        }
    }
    return true;
}

static bool read_target(VhpSample *sample, GVariant *item)
{
    g_autoptr(GArray) windows =
        g_array_new(false, false, sizeof(VhpLinkWindow));
    g_autoptr(GVariantIter) iter = NULL;
    VhpLinkWindow window = { 0 };
    uint64_t start_time;
    pid_t pid;

    g_variant_get(item, "(ita(tt))", &pid, &start_time, &iter);
    while (g_variant_iter_next(iter, "(tt)", &window.address, &window.count)) {
        if (window.address > MAX_ADDRESS || window.count > VHP_MAX_FRAMES) {
            return false;
        }
        g_array_append_val(windows, window);
    }
    vhp_sample_add(sample, pid, start_time, windows);
    return true;
}

VhpSample *vhp_sample_receive(int fd, GError **error)
{
    g_autoptr(GVariant) question = receive_message(fd, QUESTION, error);
    g_autoptr(GVariant) targets = NULL;
    uint32_t method, sample_ms;
    VhpSample *sample;
    bool valid;

    if (!question) {
        return NULL;
    }
    g_variant_get(question, "(uuu@a(ita(tt)))", NULL, &method, &sample_ms,
                  &targets);
    valid = method >= VHP_OBSERVE_AUTO && method <= VHP_OBSERVE_IDLE_PAGES &&
            sample_ms >= VHP_MIN_SAMPLE_MS;
    sample = vhp_sample_new(method, sample_ms);
    for (size_t i = 0; valid && i < g_variant_n_children(targets); i++) {
        g_autoptr(GVariant) item = g_variant_get_child_value(targets, i);

        valid = read_target(sample, item);
    }
    if (!valid) {
        g_set_error(error, VHP_ERROR, 0,
                    "a method, an interval or a window is out of range");
        vhp_sample_free(sample);
        return NULL;
    }
    return sample;
}

bool vhp_sample_answer(int fd, const VhpSample *sample, GError **error)
{
    GVariantBuilder answers;

    g_variant_builder_init(&answers, G_VARIANT_TYPE("a(msuay)"));
    for (guint i = 0; i < sample->targets->len; i++) {
        const VhpTarget *target = sample->targets->pdata[i];

        g_variant_builder_add(
            &answers, "(msu@ay)", target->error, target->grain,
            g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, target->hits->data,
                                      target->hits->len, 1));
    }
    return send_message(fd,
                        g_variant_new(ANSWER, VHP_SAMPLE_VERSION, sample->error,
                                      sample->tracker, sample->checks,
                                      sample->cpu_ns, &answers),
                        error);
}
