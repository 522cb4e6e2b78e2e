/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One VM at length, for status and explain. */
#ifndef VHP_DETAIL_H
#define VHP_DETAIL_H

#include "command.h"

/* An indented line with a label. It frees @owned. */
void vhp_print_row(const char *label, char *owned, const char *unit);

/* Prints the VM's memory in use, its share, and the next step. */
/* How much of the VM is hot, cold or free, and how much it has returned */
void vhp_print_temperatures(JsonObject *vm);
void vhp_print_detail(JsonObject *vm);

#endif
