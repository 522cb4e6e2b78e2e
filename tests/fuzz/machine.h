/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A small VM for the engine's parsers to work on */
#ifndef FUZZ_MACHINE_H
#define FUZZ_MACHINE_H

#include "engine/engine.h"
#include "engine/exchange.h"
#include "tests/model/fake-kernel.h"

#define FUZZ_FRAMES 96

typedef struct FuzzMachine {
    FakeKernel host;
    VhpMemory memory;
    VhpExchange exchange;
    VhpFrame *frames;
} FuzzMachine;

FuzzMachine *fuzz_machine_new(void);
void fuzz_machine_reset_device(FuzzMachine *machine);
void fuzz_machine_receive(FuzzMachine *machine, GBytes *message);
void fuzz_machine_free(FuzzMachine *machine);

/* Which of the backend's frames the guest sees at @number, or -1 */
int fuzz_frame_index(uint64_t number);

#endif
