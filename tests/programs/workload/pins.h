/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The ways in which a program restricts where the kernel may put its pages */
#ifndef WORKLOAD_PINS_H
#define WORKLOAD_PINS_H

#include "region.h"

void interleave(void);
void pin_for_dma(const Region *region);
void nest(void);
void lock(const Region *region);
void pin(const Region *region);

#endif
