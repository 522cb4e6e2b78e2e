/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "picture.h"

#include "output.h"
#include "virtio_hugepage_heat.h"

#define CELL 12
#define MARGIN 16
#define AXIS 64
#define TITLE 40
#define LINE 20

/* The fills are Okabe and Ito's, which the colour-blind can tell apart. */
static const struct {
    char symbol;
    const char *colour;
    const char *fill;
    const char *meaning;
} shades[VHP_SHADE_COUNT] = {
    [VHP_SHADE_GUEST_ONLY] = { 'g', VHP_RED, "#d55e00",
                               "huge in the guest only" },
    [VHP_SHADE_HOST_ONLY] = { 'h', VHP_YELLOW, "#e69f00",
                              "huge on the host only" },
    [VHP_SHADE_ALIGNED] = { '#', VHP_GREEN, "#009e73", "aligned" },
    [VHP_SHADE_BOOKED] = { 'b', VHP_CYAN, "#56b4e9", "booked" },
    [VHP_SHADE_HOST_HUGE] = { 'H', VHP_BLUE, "#0072b2",
                              "huge on the host, guest unknown" },
    [VHP_SHADE_MERGEABLE] = { 'm', VHP_MAGENTA, "#cc79a7", "left to KSM" },
    [VHP_SHADE_BASE] = { '-', VHP_PLAIN, "#aaaaaa", "base pages" },
    [VHP_SHADE_HOT_BASE] = { 'h', VHP_RED, "#d55e00", "hot, not backed" },
    [VHP_SHADE_HOT_HUGE] = { 'H', VHP_GREEN, "#009e73", "hot, backed" },
    [VHP_SHADE_WARM_BASE] = { 'w', VHP_YELLOW, "#e69f00", "warm, not backed" },
    [VHP_SHADE_WARM_HUGE] = { 'W', VHP_CYAN, "#56b4e9", "warm, backed" },
    [VHP_SHADE_UNKNOWN_BASE] = { 'u', VHP_MAGENTA, "#cc79a7",
                                 "heat unknown, not backed" },
    [VHP_SHADE_UNKNOWN_HUGE] = { 'U', VHP_MAGENTA, "#f0e442",
                                 "heat unknown, backed" },
    [VHP_SHADE_COLD_BASE] = { 'c', VHP_PLAIN, "#aaaaaa", "cold, not backed" },
    [VHP_SHADE_COLD_HUGE] = { 'C', VHP_BLUE, "#0072b2", "cold, backed" },
    [VHP_SHADE_UNBACKED] = { '.', VHP_DIM, "#eeeeee", "no host memory" },
};

VhpShade vhp_shade_without_ksm(JsonObject *run)
{
    const char *host = vhp_shown(run, "host");
    const char *guest = vhp_shown(run, "guest");

    if (g_str_equal(host, "huge")) {
        return g_str_equal(guest, "huge")    ? VHP_SHADE_ALIGNED :
               g_str_equal(guest, "booked")  ? VHP_SHADE_BOOKED :
               g_str_equal(guest, "unknown") ? VHP_SHADE_HOST_HUGE :
                                               VHP_SHADE_HOST_ONLY;
    }
    if (g_str_equal(guest, "huge")) {
        return VHP_SHADE_GUEST_ONLY;
    }
    return g_str_equal(host, "base") ? VHP_SHADE_BASE : VHP_SHADE_UNBACKED;
}

VhpShade vhp_shade_of_pages(JsonObject *run)
{
    return vhp_json_flag(run, "mergeable") &&
                   g_str_equal(vhp_shown(run, "host"), "base") ?
               VHP_SHADE_MERGEABLE :
               vhp_shade_without_ksm(run);
}

VhpShade vhp_shade_of_heat(JsonObject *run)
{
    const char *host = vhp_shown(run, "host");
    uint64_t heat = vhp_json_figure(run, "heat");
    bool huge = g_str_equal(host, "huge");

    if (!huge && !g_str_equal(host, "base")) {
        return VHP_SHADE_UNBACKED;
    }
    if (heat == VHP_LINK_NONE) {
        return huge ? VHP_SHADE_UNKNOWN_HUGE : VHP_SHADE_UNKNOWN_BASE;
    }
    if (heat >= VHP_HEAT_HOT) {
        return huge ? VHP_SHADE_HOT_HUGE : VHP_SHADE_HOT_BASE;
    }
    if (heat >= VHP_HEAT_USED) {
        return huge ? VHP_SHADE_WARM_HUGE : VHP_SHADE_WARM_BASE;
    }
    return huge ? VHP_SHADE_COLD_HUGE : VHP_SHADE_COLD_BASE;
}

static uint32_t count_of(JsonObject *run)
{
    uint64_t count = vhp_json_figure(run, "count");

    return count <= UINT32_MAX ? count : 0;
}

static void fill_cells(VhpPicture *picture, const GPtrArray *runs,
                       VhpShadeFunc *shade_of)
{
    uint64_t tally[VHP_SHADE_COUNT];
    uint64_t room = 0;
    VhpCell *cell = NULL;

    for (guint i = 0; i < runs->len; i++) {
        VhpShade shade = shade_of(runs->pdata[i]);
        uint64_t frame = vhp_json_figure(runs->pdata[i], "first");

        for (uint64_t left = count_of(runs->pdata[i]); left;) {
            if (!room) {
                VhpCell fresh = { frame, shade };

                g_array_append_val(picture->cells, fresh);
                cell = &g_array_index(picture->cells, VhpCell,
                                      picture->cells->len - 1);
                memset(tally, 0, sizeof(tally));
                room = picture->frames_per_cell;
            }

            uint64_t taken = MIN(left, room);

            tally[shade] += taken;
            if (tally[shade] + (shade < cell->shade) > tally[cell->shade]) {
                cell->shade = shade;
            }
            frame += taken;
            left -= taken;
            room -= taken;
        }
    }
}

VhpPicture *vhp_picture_new(const GPtrArray *runs, uint64_t max_cells,
                            VhpShadeFunc *shade_of)
{
    VhpPicture *picture = g_new0(VhpPicture, 1);
    uint64_t frames = 0;

    for (guint i = 0; i < runs->len; i++) {
        picture->totals[shade_of(runs->pdata[i])] += count_of(runs->pdata[i]);
        frames += count_of(runs->pdata[i]);
    }
    picture->frames_per_cell = 1;
    while (frames > max_cells * picture->frames_per_cell) {
        picture->frames_per_cell *= 2;
    }
    picture->cells = g_array_new(false, false, sizeof(VhpCell));
    fill_cells(picture, runs, shade_of);
    return picture;
}

void vhp_picture_free(VhpPicture *picture)
{
    g_array_unref(picture->cells);
    g_free(picture);
}

static char *size_of(uint64_t frames)
{
    return vhp_format_bytes(frames << VHP_FRAME_SHIFT);
}

static char *title(const VhpPicture *picture, const char *name)
{
    g_autofree char *clean = vhp_text_clean(name, SIZE_MAX);
    g_autofree char *size = size_of(picture->frames_per_cell);

    return g_strdup_printf("%s: one cell is %s", clean, size);
}

static void append_symbol(GString *out, VhpShade shade, bool colour)
{
    g_string_append_printf(out, "%s%c%s", colour ? shades[shade].colour : "",
                           shades[shade].symbol, colour ? VHP_PLAIN : "");
}

char *vhp_picture_text(const VhpPicture *picture, const char *name, bool colour)
{
    g_autofree char *heading = title(picture, name);
    GString *out = g_string_new(heading);

    for (guint i = 0; i < picture->cells->len; i++) {
        const VhpCell *cell = &g_array_index(picture->cells, VhpCell, i);

        if (i % VHP_PICTURE_COLUMNS == 0) {
            g_autofree char *address = size_of(cell->first);

            g_string_append_printf(out, "\n%7s ", address);
        }
        append_symbol(out, cell->shade, colour);
    }
    g_string_append(out, "\n\n");
    for (VhpShade shade = 0; shade < VHP_SHADE_COUNT; shade++) {
        g_autofree char *size = size_of(picture->totals[shade]);

        if (picture->totals[shade]) {
            g_string_append_printf(out, "%7s ", size);
            append_symbol(out, shade, colour);
            g_string_append_printf(out, " %s\n", shades[shade].meaning);
        }
    }
    return g_string_free(out, false);
}

static void append_square(GString *out, unsigned x, unsigned y, VhpShade shade)
{
    g_string_append_printf(
        out, "<rect x='%u' y='%u' width='%d' height='%d' fill='%s'/>\n", x, y,
        CELL - 1, CELL - 1, shades[shade].fill);
}

/* Level with a square at @y */
static void append_label(GString *out, unsigned x, unsigned y, const char *text)
{
    g_autofree char *escaped = g_markup_escape_text(text, -1);

    g_string_append_printf(out, "<text x='%u' y='%u'>%s</text>\n", x,
                           y + CELL - 2, escaped);
}

char *vhp_picture_svg(const VhpPicture *picture, const char *name)
{
    g_autofree char *heading = title(picture, name);
    g_autoptr(GString) body = g_string_new(NULL);
    unsigned y = TITLE;

    append_label(body, MARGIN, MARGIN, heading);
    for (guint i = 0; i < picture->cells->len; i++) {
        const VhpCell *cell = &g_array_index(picture->cells, VhpCell, i);
        unsigned column = i % VHP_PICTURE_COLUMNS;

        y = TITLE + i / VHP_PICTURE_COLUMNS * CELL;
        if (!column) {
            g_autofree char *address = size_of(cell->first);

            append_label(body, MARGIN, y, address);
        }
        append_square(body, AXIS + column * CELL, y, cell->shade);
    }
    y += CELL;
    for (VhpShade shade = 0; shade < VHP_SHADE_COUNT; shade++) {
        g_autofree char *size = size_of(picture->totals[shade]);
        g_autofree char *label =
            g_strdup_printf("%s: %s", shades[shade].meaning, size);

        if (picture->totals[shade]) {
            y += LINE;
            append_square(body, AXIS, y, shade);
            append_label(body, AXIS + LINE, y, label);
        }
    }
    return g_strdup_printf(
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%u' "
        "font-family='sans-serif' font-size='11'>\n"
        "<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n",
        AXIS + VHP_PICTURE_COLUMNS * CELL + MARGIN, y + CELL + MARGIN,
        body->str);
}
