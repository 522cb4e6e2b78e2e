/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Has Linux change this process's pages. Each int is 0 or a negative errno. */
#ifndef VHP_PAGES_H
#define VHP_PAGES_H

#include "engine/kernel.h"

size_t vhp_page_size(void);

int vhp_pages_advise(uint8_t *start, size_t size, VhpAdvice advice);
int vhp_pages_populate(uint8_t *start, size_t size, bool writable);
unsigned vhp_pages_count_resident(uint8_t *start, size_t size);
void vhp_pages_swap_in(uint8_t *start, size_t size, bool shared);
void vhp_pages_page_out(uint8_t *start, size_t size);
int vhp_pages_collapse(uint8_t *start, size_t frame_size, size_t count,
                       bool thp_blocked);
void vhp_pages_split(uint8_t *start);

/* Maps one aligned, empty frame of private memory, or returns NULL. */
uint8_t *vhp_pages_map_frame(size_t frame_size);
/* @frame may be NULL. */
void vhp_pages_unmap_frame(void *frame, size_t frame_size);

#endif
