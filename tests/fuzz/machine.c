/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "machine.h"

/* Two windows that touch, a hole, an alias, and one beyond 32 bits */
static const struct {
    uint64_t first;
    unsigned count;
    unsigned index;
} windows[] = {
    { 1, 31, 1 },
    { 32, 16, 48 },
    { 64, 16, 32 },
    { 128, 8, 4 },
    { UINT64_C(1) << 32, 32, 64 },
};

int fuzz_frame_index(uint64_t number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(windows); i++) {
        if (number - windows[i].first < windows[i].count) {
            return (int)(windows[i].index + (number - windows[i].first));
        }
    }
    return -1;
}

static VhpLayout *new_layout(void)
{
    VhpLayout *layout = vhp_layout_new(FAKE_FRAME_SHIFT, NULL);
    VhpBackend backend = { .host = fake_address(0),
                           .size = FUZZ_FRAMES * FAKE_FRAME_SIZE };

    vhp_layout_add_backend(layout, &backend);
    for (size_t i = 0; i < G_N_ELEMENTS(windows); i++) {
        vhp_layout_add_range(layout, windows[i].first * FAKE_FRAME_SIZE,
                             windows[i].count * FAKE_FRAME_SIZE,
                             fake_address(windows[i].index));
    }
    return layout;
}

void fuzz_machine_reset_device(FuzzMachine *machine)
{
    VhpSession session = { .frame_shift = FAKE_FRAME_SHIFT, .active = true };

    vhp_exchange_begin_session(&machine->exchange, &session);
    vhp_table_forget_heat(&machine->memory.table);
}

void fuzz_machine_receive(FuzzMachine *machine, GBytes *message)
{
    vhp_exchange_note_first_report(&machine->exchange, message);
    vhp_exchange_receive(&machine->exchange, message);
}

FuzzMachine *fuzz_machine_new(void)
{
    FuzzMachine *machine = g_new0(FuzzMachine, 1);
    VhpHooks hooks = fake_kernel_hooks(&machine->host);
    VhpMemory *memory = &machine->memory;

    fake_kernel_init(&machine->host, FUZZ_FRAMES);
    vhp_memory_init(memory, &machine->host.kernel, &hooks);
    vhp_table_switch(&memory->table, new_layout(), VHP_GUEST_UNKNOWN);
    machine->frames = memory->table.blocks[0].frames;
    for (size_t i = 0; i < FUZZ_FRAMES; i++) {
        VhpFrame *frame = &machine->frames[i];

        frame->host = i / 2 % 3;
        frame->mapped_pages = frame->host == VHP_HOST_UNBACKED ? 0 : FAKE_PAGES;
        if (i % 5 == 0) {
            frame->ksm = VHP_KSM_SHOWN;
            frame->finding.flags = VHP_FOUND_EXPOSED;
        }
    }
    memory->context.heat_source = VHP_HEAT_SOURCE_GUEST;
    machine->exchange.table = &memory->table;
    machine->exchange.context = &memory->context;
    fuzz_machine_reset_device(machine);
    return machine;
}

void fuzz_machine_free(FuzzMachine *machine)
{
    /* Reading a message must not change any memory. */
    for (FakeOp op = 0; op < FAKE_OPS; op++) {
        g_assert_cmpuint(machine->host.calls[op], ==, 0);
    }
    vhp_layout_unref(
        vhp_table_switch(&machine->memory.table, NULL, VHP_GUEST_UNKNOWN));
    fake_kernel_clear(&machine->host);
    g_free(machine);
}
