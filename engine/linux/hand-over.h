/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Frees a huge page so that another frame, or another VM, can have it. A split
 * alone frees nothing. kernel.h describes both operations.
 */
#ifndef VHP_HAND_OVER_H
#define VHP_HAND_OVER_H

#include "engine/kernel.h"

int vhp_vacate(uint8_t *start, size_t frame_size, unsigned node, bool has_gaps,
               void **scratch);
int vhp_trial_collapse(size_t frame_size, unsigned node);

#endif
