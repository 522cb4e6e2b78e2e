/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tables, colours and JSON on standard output. */
#ifndef VHP_OUTPUT_H
#define VHP_OUTPUT_H

#include "command.h"

#define VHP_GREEN "\033[32m"
#define VHP_YELLOW "\033[33m"
#define VHP_RED "\033[31m"
#define VHP_BLUE "\033[34m"
#define VHP_MAGENTA "\033[35m"
#define VHP_CYAN "\033[36m"
#define VHP_DIM "\033[2m"
#define VHP_PLAIN "\033[0m"

/* Returns true, for a command to return in turn. */
bool vhp_print_json(JsonObject *document);
void vhp_print_coloured(const VhpCtl *ctl, const char *colour,
                        const char *text);

/* The member's text, or "-" */
const char *vhp_shown(JsonObject *object, const char *key);
/* Sizes such as "1.5G", or @absent for VHP_LINK_NONE */
char *vhp_show_bytes(uint64_t bytes, const char *absent);
char *vhp_show_frames(JsonObject *object, const char *key, const char *absent);
char *vhp_show_number(JsonObject *object, const char *key);

/* The release of a VM's engine. Those before 0.3.0 do not give theirs. */
const char *vhp_shown_version(JsonObject *vm);

/* Such as " (from the configuration)", or nothing */
const char *vhp_show_source(JsonObject *object, const char *key);

typedef struct VhpTable VhpTable;

/* Headings are separated by tabs. One that starts with '>' aligns right. */
VhpTable *vhp_table_new(const char *headings);
void vhp_table_free(VhpTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(VhpTable, vhp_table_free)

/* Fills the next cell, row by row, and frees @owned. */
void vhp_table_add(VhpTable *table, char *owned);
void vhp_table_add_text(VhpTable *table, JsonObject *object, const char *key);
/* Shortens the first column, if that helps the rows to fit in @width. */
void vhp_table_fit(VhpTable *table, size_t width);
char *vhp_table_render(const VhpTable *table);

#endif
