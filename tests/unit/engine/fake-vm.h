/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A carrier, a driver and a daemon for an engine on the fake kernel. */
#ifndef FAKE_VM_H
#define FAKE_VM_H

#include "engine/engine.h"
#include "fake-kernel.h"

#define HOT VHP_HEAT_MAX
#define COLD VHP_HEAT_COLD

typedef struct FakeVm {
    FakeKernel host;
    VhpEngine *engine;
    /* Tests change its inputs, and read its status and to_daemon. */
    VhpRound round;
    /* The host map as the driver has it, for twice the kernel's frames */
    uint8_t *told;
    unsigned nr_host_maps;
    uint16_t flags; /* of the last one */
    unsigned nr_wakeups; /* by a deadline */
    unsigned nr_rounds;
} FakeVm;

/* Running, with default settings and no RAM yet */
FakeVm *fake_vm_new_bare(size_t nr_frames);
/* With one private backend, which the guest sees from frame 0 */
FakeVm *fake_vm_new(size_t nr_frames);
/* Frees the engine alone, as when the device is unplugged. */
void fake_vm_stop(FakeVm *vm);
void fake_vm_free(FakeVm *vm);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FakeVm, fake_vm_free)

/* The kernel's frames from @first, which KSM may see */
VhpBackend fake_backend(size_t first, size_t count);

/* Adds it to the layout that the next round gets, at guest frame @number. */
void fake_vm_plug(FakeVm *vm, VhpBackend backend, uint64_t number);

void fake_vm_load_driver(FakeVm *vm, unsigned frame_shift);

/* The driver reports one run. It is loaded first, if need be. */
void fake_vm_report(FakeVm *vm, uint64_t first, uint32_t count, uint8_t state,
                    uint8_t heat);

/* Runs one round now, and then all that fall due in @seconds. */
void fake_vm_run(FakeVm *vm, unsigned seconds);
/* The same without the first round, as when the carrier has no news */
void fake_vm_wait(FakeVm *vm, unsigned seconds);

#endif
