/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Makes the page allocator ask us first. redirect.c does it with ftrace. On a kernel
 * with our series, source.c takes its place.
 */
#ifndef VIRTIO_HUGEPAGE_REDIRECT_H
#define VIRTIO_HUGEPAGE_REDIRECT_H

#include <linux/types.h>

/* Leaves it on if it works. */
int vh_redirect_init(void);
void vh_redirect_exit(void);
/* It may take very long. */
int vh_set_redirect(bool on);
bool vh_redirect_is_on(void);

#endif
