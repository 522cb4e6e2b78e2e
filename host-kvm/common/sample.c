/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "sample.h"

#include <errno.h>
#include <string.h>

#define QUESTION "(uuua(itatay))"
#define ANSWER "(umsmsta(msay))"
#define MAX_MESSAGE (4 << 20)

static void target_free(void *data)
{
    VhpTarget *target = data;

    g_array_unref(target->looks);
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

VhpTarget *vhp_sample_add(VhpSample *sample, pid_t pid, uint64_t start_time)
{
    VhpTarget *target = g_new0(VhpTarget, 1);

    target->pid = pid;
    target->start_time = start_time;
    target->looks = g_array_new(false, true, sizeof(VhpLook));
    g_ptr_array_add(sample->targets, target);
    return target;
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
                    "a message of %u bytes is cut short, or over 4 MiB", size);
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

/* An array of the member of each look that lies at @offset */
static GVariant *pack(const VhpTarget *target, const GVariantType *type,
                      size_t offset, size_t size)
{
    g_autoptr(GByteArray) items = g_byte_array_new();

    for (guint i = 0; i < target->looks->len; i++) {
        g_byte_array_append(items, (guint8 *)VHP_LOOK(target, i) + offset,
                            size);
    }
    return g_variant_new_fixed_array(type, items->data, target->looks->len,
                                     size);
}

/* The reverse. It fails unless @array has one item for each look. */
static bool unpack(VhpTarget *target, GVariant *array, size_t offset,
                   size_t size)
{
    size_t count;
    const char *items = g_variant_get_fixed_array(array, &count, size);

    for (size_t i = 0; i < MIN(count, target->looks->len); i++) {
        memcpy((char *)VHP_LOOK(target, i) + offset, items + i * size, size);
    }
    return count == target->looks->len;
}

#define MEMBER(name) offsetof(VhpLook, name), G_SIZEOF_MEMBER(VhpLook, name)

static GVariant *build_question(const VhpSample *sample)
{
    GVariantBuilder targets;

    g_variant_builder_init(&targets, G_VARIANT_TYPE("a(itatay)"));
    for (guint i = 0; i < sample->targets->len; i++) {
        const VhpTarget *target = sample->targets->pdata[i];

        g_variant_builder_add(
            &targets, "(it@at@ay)", target->pid, target->start_time,
            pack(target, G_VARIANT_TYPE_UINT64, MEMBER(address)),
            pack(target, G_VARIANT_TYPE_BYTE, MEMBER(asked)));
    }
    return g_variant_new(QUESTION, VHP_SAMPLE_VERSION, sample->method,
                         sample->sample_ms, &targets);
}

static bool read_findings(GVariantIter *answers, VhpTarget *target)
{
    g_autoptr(GVariant) found = NULL;

    return g_variant_iter_next(answers, "(ms@ay)", &target->error, &found) &&
           unpack(target, found, MEMBER(found));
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
                  &sample->cpu_ns, &answers);
    for (guint i = 0; i < sample->targets->len && !sample->error; i++) {
        if (!read_findings(answers, sample->targets->pdata[i])) {
            return vhp_fail(error, "its answer does not fit the question");
        }
    }
    return true;
}

/* Subtracts the target's frames from *@room. */
static bool read_target(VhpSample *sample, GVariant *item, size_t *room)
{
    g_autoptr(GVariant) addresses = NULL, asked = NULL;
    uint64_t start_time;
    VhpTarget *target;
    size_t count;
    pid_t pid;

    g_variant_get(item, "(it@at@ay)", &pid, &start_time, &addresses, &asked);
    count = g_variant_n_children(addresses);
    if (!count || count > *room) {
        return false;
    }
    *room -= count;
    target = vhp_sample_add(sample, pid, start_time);
    g_array_set_size(target->looks, count);
    return unpack(target, addresses, MEMBER(address)) &&
           unpack(target, asked, MEMBER(asked));
}

VhpSample *vhp_sample_receive(int fd, GError **error)
{
    g_autoptr(GVariant) question = receive_message(fd, QUESTION, error);
    g_autoptr(GVariant) targets = NULL;
    size_t room = VHP_SAMPLE_FRAMES;
    uint32_t method, sample_ms;
    VhpSample *sample;
    bool valid;

    if (!question) {
        return NULL;
    }
    g_variant_get(question, "(uuu@a(itatay))", NULL, &method, &sample_ms,
                  &targets);
    valid = method >= VHP_OBSERVE_AUTO && method <= VHP_OBSERVE_IDLE_PAGES &&
            sample_ms >= VHP_MIN_SAMPLE_MS;
    sample = vhp_sample_new(method, sample_ms);
    for (size_t i = 0; valid && i < g_variant_n_children(targets); i++) {
        g_autoptr(GVariant) item = g_variant_get_child_value(targets, i);

        valid = read_target(sample, item, &room);
    }
    if (!valid) {
        g_set_error(error, VHP_ERROR, 0,
                    "a method, an interval or a count is out of range");
        vhp_sample_free(sample);
        return NULL;
    }
    return sample;
}

bool vhp_sample_answer(int fd, const VhpSample *sample, GError **error)
{
    GVariantBuilder answers;

    g_variant_builder_init(&answers, G_VARIANT_TYPE("a(msay)"));
    for (guint i = 0; i < sample->targets->len; i++) {
        const VhpTarget *target = sample->targets->pdata[i];

        g_variant_builder_add(&answers, "(ms@ay)", target->error,
                              pack(target, G_VARIANT_TYPE_BYTE, MEMBER(found)));
    }
    return send_message(fd,
                        g_variant_new(ANSWER, VHP_SAMPLE_VERSION, sample->error,
                                      sample->tracker, sample->cpu_ns,
                                      &answers),
                        error);
}
