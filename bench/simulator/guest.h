/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A guest and its driver, which reports what has changed every 2 s. */
#ifndef SIM_GUEST_H
#define SIM_GUEST_H

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#define SIM_SAMPLE_MS 2000

typedef struct SimGuestFrame {
    uint8_t state; /* VHP_GUEST_* */
    bool used; /* in every sample */
    uint8_t history;
    uint8_t told_state;
    uint8_t told_heat;
} SimGuestFrame;

typedef struct SimGuest {
    SimGuestFrame *frames;
    size_t nr_frames;
    /*
     * The share of used frames that a sample misses. Each miss changes nine
     * reports.
     */
    double flicker;
    GQueue messages; /* GBytes that the device has not taken yet */
} SimGuest;

void sim_guest_sample(SimGuest *guest, GRand *rand);

#endif
