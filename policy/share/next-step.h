/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What an operator could do next for a VM's huge pages. */
#ifndef VHP_NEXT_STEP_H
#define VHP_NEXT_STEP_H

#include "virtio_hugepage_link.h"

/* The one change that would gain most, in words; NULL if none would. */
const char *vhp_next_step(const VhpLinkReport *report);

#endif
