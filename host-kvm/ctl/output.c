/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "output.h"

#include <stdio.h>

#define GAP 2
#define MIN_FIRST_WIDTH 8

struct VhpTable {
    GStrv headings;
    guint columns;
    GPtrArray *cells;
};

bool vhp_print_json(JsonObject *document)
{
    g_autofree char *text = vhp_json_print(document, true);

    puts(text);
    return true;
}

void vhp_print_coloured(const VhpCtl *ctl, const char *colour, const char *text)
{
    printf("%s%s%s", ctl->colour ? colour : "", text,
           ctl->colour ? VHP_PLAIN : "");
}

const char *vhp_shown(JsonObject *object, const char *key)
{
    const char *text = vhp_json_text(object, key);

    return text && *text ? text : "-";
}

char *vhp_show_bytes(uint64_t bytes, const char *absent)
{
    return bytes == VHP_LINK_NONE ? g_strdup(absent) : vhp_format_bytes(bytes);
}

char *vhp_show_frames(JsonObject *object, const char *key, const char *absent)
{
    uint64_t frames = vhp_json_figure(object, key);
    bool fits = frames <= UINT64_MAX >> VHP_FRAME_SHIFT;

    return vhp_show_bytes(fits ? frames << VHP_FRAME_SHIFT : VHP_LINK_NONE,
                          absent);
}

char *vhp_show_number(JsonObject *object, const char *key)
{
    uint64_t number = vhp_json_figure(object, key);

    return number == VHP_LINK_NONE ?
               g_strdup("-") :
               g_strdup_printf("%" G_GUINT64_FORMAT, number);
}

const char *vhp_shown_version(JsonObject *vm)
{
    const char *version = vhp_json_text(vm, "engine_version");

    return version ?: vhp_json_figure(vm, "outdated") == 1 ? "<0.3.0" : "-";
}

const char *vhp_show_source(JsonObject *object, const char *key)
{
    static const char *const sources[][2] = {
        { "vm", " (the VM's own)" },
        { "config", " (from the configuration)" },
        { "override", " (from hugepagectl set)" },
        { "share", " (its share)" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        if (g_str_equal(vhp_shown(object, key), sources[i][0])) {
            return sources[i][1];
        }
    }
    return "";
}

VhpTable *vhp_table_new(const char *headings)
{
    VhpTable *table = g_new(VhpTable, 1);

    table->headings = g_strsplit(headings, "\t", -1);
    table->columns = g_strv_length(table->headings);
    table->cells = g_ptr_array_new_with_free_func(g_free);
    for (char **heading = table->headings; *heading; heading++) {
        vhp_table_add(table, g_strdup(*heading + (**heading == '>')));
    }
    return table;
}

void vhp_table_free(VhpTable *table)
{
    g_strfreev(table->headings);
    g_ptr_array_unref(table->cells);
    g_free(table);
}

void vhp_table_add(VhpTable *table, char *owned)
{
    g_ptr_array_add(table->cells, vhp_text_clean(owned, SIZE_MAX));
    g_free(owned);
}

void vhp_table_add_text(VhpTable *table, JsonObject *object, const char *key)
{
    vhp_table_add(table, g_strdup(vhp_shown(object, key)));
}

static size_t *column_widths(const VhpTable *table)
{
    size_t *widths = g_new0(size_t, table->columns);

    for (guint i = 0; i < table->cells->len; i++) {
        size_t width = vhp_text_width(table->cells->pdata[i]);

        widths[i % table->columns] = MAX(widths[i % table->columns], width);
    }
    return widths;
}

void vhp_table_fit(VhpTable *table, size_t width)
{
    g_autofree size_t *widths = column_widths(table);
    size_t others = 0;

    for (guint i = 1; i < table->columns; i++) {
        others += GAP + widths[i];
    }
    for (guint i = 0; i < table->cells->len; i += table->columns) {
        g_autofree char *whole = table->cells->pdata[i];

        table->cells->pdata[i] = vhp_text_shorten(
            whole, MAX(width, others + MIN_FIRST_WIDTH) - others);
    }
}

char *vhp_table_render(const VhpTable *table)
{
    size_t *widths = column_widths(table);
    GString *out = g_string_new(NULL);

    for (guint i = 0; i < table->cells->len; i++) {
        const char *cell = table->cells->pdata[i];
        guint column = i % table->columns;
        int gap = (int)(widths[column] - vhp_text_width(cell));
        bool right = *table->headings[column] == '>';
        bool last = column == table->columns - 1;

        g_string_append_printf(out, "%*s%s%*s%s", right ? gap : 0, "", cell,
                               right || last ? 0 : gap, "", last ? "\n" : "  ");
    }
    g_free(widths);
    return g_string_free(out, false);
}
