/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each of these prints a word for each 2 MiB, from the page tables. */
#ifndef WORKLOAD_REPORT_H
#define WORKLOAD_REPORT_H

#include "region.h"

void print_frames(const Region *region);
void print_pages(const Region *region);
void print_ranges(const char *pid, uintptr_t start, uintptr_t end);

#endif
