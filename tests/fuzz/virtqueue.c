/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Fuzzes the guest map against a model of docs/reference/virtio-spec.md. An
 * input is a series of buffers, each after its 16-bit size. Size 0xffff resets
 * the device.
 */
#include <string.h>

#include "fuzz.h"
#include "machine.h"

#define RESET 0xffff
#define MAX_BUFFER 4096
#define HEADER_SIZE 16
#define RUN_SIZE 16

typedef struct Model {
    VhpFrame frames[FUZZ_FRAMES];
    GArray *numbers; /* of all frames that the guest sees, ascending */
    bool reported;
    uint64_t rejected;
} Model;

typedef struct Run {
    uint64_t first;
    __uint128_t end;
    uint8_t state;
    uint8_t heat;
} Run;

static uint64_t read_le(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;

    memcpy(&value, bytes, size);
    return GUINT64_FROM_LE(value);
}

static Run run_at(const uint8_t *message, size_t index)
{
    const uint8_t *run = message + HEADER_SIZE + index * RUN_SIZE;
    __uint128_t first = read_le(run, 8);

    return (Run){ first, first + read_le(run + 8, 4), run[12], run[13] };
}

static bool is_well_formed(const uint8_t *message, size_t size)
{
    if (size < HEADER_SIZE || read_le(message, 2) != 1 ||
        read_le(message + 4, 4) > (size - HEADER_SIZE) / RUN_SIZE) {
        return false;
    }
    for (size_t i = 0; i < read_le(message + 4, 4); i++) {
        Run run = run_at(message, i);

        if (run.end == run.first || run.end > UINT64_MAX || run.state > 3 ||
            (i && run.first < run_at(message, i - 1).end)) {
            return false;
        }
    }
    return true;
}

static void model_forget(Model *model, bool reported)
{
    for (size_t i = 0; i < FUZZ_FRAMES; i++) {
        if (model->frames[i].guest != VHP_GUEST_ABSENT) {
            model->frames[i].guest =
                reported ? VHP_GUEST_BASE : VHP_GUEST_UNKNOWN;
        }
        model->frames[i].heat = VHP_HEAT_UNKNOWN;
    }
    model->reported = reported;
}

static void model_receive(Model *model, const uint8_t *message, size_t size)
{
    bool beyond_ram = false;

    if (!is_well_formed(message, size)) {
        model->rejected++;
        return;
    }
    if (!model->reported) {
        model_forget(model, true);
    }
    for (size_t i = 0; i < read_le(message + 4, 4); i++) {
        Run run = run_at(message, i);
        __uint128_t left = run.end - run.first;

        for (guint k = 0; k < model->numbers->len; k++) {
            uint64_t number = g_array_index(model->numbers, uint64_t, k);

            if (number >= run.first && number < run.end) {
                model->frames[fuzz_frame_index(number)].guest = run.state;
                model->frames[fuzz_frame_index(number)].heat =
                    vhp_heat_of_history(run.heat);
                left--;
            }
        }
        beyond_ram |= left && (run.state > 1 || run.heat > 1);
    }
    model->rejected += beyond_ram;
}

static void model_init(Model *model, const FuzzMachine *machine)
{
    *model = (Model){ .numbers = g_array_new(false, false, sizeof(uint64_t)) };
    memcpy(model->frames, machine->frames, sizeof(model->frames));
    for (size_t i = 0; i < machine->memory.table.nr_views; i++) {
        for (uint64_t k = 0; k < machine->memory.table.views[i].count; k++) {
            uint64_t number = machine->memory.table.views[i].first + k;

            g_array_append_val(model->numbers, number);
        }
    }
}

/* The guest changes its own two fields of a frame, and nothing of the host's */
static void compare(const Model *model, const FuzzMachine *machine)
{
    g_assert_cmpuint(machine->exchange.rejected_messages, ==, model->rejected);
    g_assert_cmpuint(machine->exchange.driver_reported, ==, model->reported);
    for (size_t i = 0; i < FUZZ_FRAMES; i++) {
        const VhpFrame *is = &machine->frames[i];
        const VhpFrame *ought = &model->frames[i];

        g_assert(is->guest == ought->guest && is->heat == ought->heat);
        g_assert(is->host == ought->host && is->ksm == ought->ksm);
    }
}

/* Whatever the guest said, it hears of RAM alone, and nothing that KSM did. */
static void check_host_map(const Model *model, FuzzMachine *machine)
{
    GQueue messages = G_QUEUE_INIT;

    g_assert(!vhp_exchange_tell(&machine->exchange, &messages, 32));
    g_assert(messages.length);
    for (GList *item = messages.head; item; item = item->next) {
        size_t size;
        const uint8_t *message = g_bytes_get_data(item->data, &size);

        g_assert(size <= MAX_BUFFER && is_well_formed(message, size));
        for (size_t i = 0; i < read_le(message + 4, 4); i++) {
            Run run = run_at(message, i);

            for (uint64_t number = run.first; number < run.end; number++) {
                int index = fuzz_frame_index(number);

                g_assert(index >= 0);
                g_assert(run.state ==
                         (model->frames[index].ksm == VHP_KSM_SHOWN ?
                              VHP_HOST_BASE :
                              model->frames[index].host));
            }
        }
    }
    vhp_queue_clear(&messages);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size;
    FuzzMachine *machine = fuzz_machine_new();
    Model model;

    model_init(&model, machine);
    while (end - data >= 2) {
        size_t length = read_le(data, 2);

        data += 2;
        if (length == RESET) {
            fuzz_machine_reset_device(machine);
            model_forget(&model, false);
        } else {
            length = MIN(length, MIN((size_t)(end - data), MAX_BUFFER));

            /* A copy of the exact size, so that reading beyond it shows */
            g_autoptr(GBytes) message = g_bytes_new(data, length);

            fuzz_machine_receive(machine, message);
            model_receive(&model, data, length);
            data += length;
        }
        compare(&model, machine);
    }
    check_host_map(&model, machine);
    g_array_unref(model.numbers);
    fuzz_machine_free(machine);
    return 0;
}
