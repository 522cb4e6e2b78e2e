/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads a process's page tables. kernel.h says what a scan gives. */
#ifndef VHP_PAGEMAP_H
#define VHP_PAGEMAP_H

#include <sys/types.h>

#include "engine/kernel.h"

/* Returns the descriptor to scan with, or -1 and a reason. */
int vhp_pagemap_open(const char *process, char **reason);

int vhp_pagemap_scan(int pagemap, uint8_t *start, size_t frame_size,
                     VhpFrame *frames, size_t count);

/* If the page tables cannot be read, the answer is yes. */
bool vhp_pagemap_holds_merged(int pagemap, uint8_t *start, size_t frame_size,
                              const VhpFrame *frame);

/* Before Linux 6.16, a scan can take the huge zero page for a real one. */
bool vhp_pagemap_misreads_zero_page(int pagemap, size_t frame_size);

/* Finds each frame's node, and corrects that error of a scan. @pid may be 0. */
void vhp_pagemap_locate(pid_t pid, uint8_t *start, size_t frame_size,
                        VhpFrame *frames, size_t count, uint8_t *last_node);

#endif
