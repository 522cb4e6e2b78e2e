/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/text.h"

#include <string.h>

#define DIGITS "0123456789"

static bool is_harmless(gunichar c)
{
    switch (g_unichar_type(c)) {
    case G_UNICODE_CONTROL:
    case G_UNICODE_FORMAT:
    case G_UNICODE_LINE_SEPARATOR:
    case G_UNICODE_PARAGRAPH_SEPARATOR:
        return false;
    default:
        return c != 0xfffe && c != 0xffff; /* XML forbids these */
    }
}

char *vhp_text_clean(const char *text, size_t size)
{
    g_autofree char *valid = g_utf8_make_valid(text, strnlen(text, size));
    GString *clean = g_string_new(NULL);

    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);

        g_string_append_unichar(clean, is_harmless(c) ? c : 0xfffd);
    }
    return g_string_free(clean, false);
}

size_t vhp_text_width(const char *text)
{
    size_t width = 0;

    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);

        width += g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
    }
    return width;
}

char *vhp_text_shorten(const char *text, size_t width)
{
    g_autoptr(GString) head = g_string_new(NULL);
    const char *tail = text;

    if (vhp_text_width(text) <= width) {
        return g_strdup(text);
    }
    while (vhp_text_width(tail) > width / 2) {
        tail = g_utf8_next_char(tail);
    }
    g_string_append_len(head, text, tail - text);
    while (vhp_text_width(head->str) + 1 + vhp_text_width(tail) > width) {
        g_string_truncate(head,
                          g_utf8_prev_char(head->str + head->len) - head->str);
    }
    return g_strconcat(head->str, "~", tail, NULL);
}

bool vhp_parse_number(const char *text, uint64_t min, uint64_t max,
                      uint64_t *number, GError **error)
{
    if (!g_ascii_string_to_unsigned(text, 10, min, max, number, NULL)) {
        return vhp_fail(error,
                        "'%s' is not a whole number from %" G_GUINT64_FORMAT
                        " to %" G_GUINT64_FORMAT,
                        text, min, max);
    }
    return true;
}

/* Returns the power of two that a unit such as "M" or "GiB" stands for. */
static int unit_shift(const char *unit)
{
    static const char prefixes[] = "kmgt";

    if (!*unit || !g_ascii_strcasecmp(unit, "b")) {
        return 0;
    }

    const char *prefix = strchr(prefixes, g_ascii_tolower(*unit));

    if (!prefix || (unit[1] && g_ascii_strcasecmp(unit + 1, "b") != 0 &&
                    g_ascii_strcasecmp(unit + 1, "i") != 0 &&
                    g_ascii_strcasecmp(unit + 1, "ib") != 0)) {
        return -1;
    }
    return 10 * (int)(prefix - prefixes + 1);
}

bool vhp_parse_bytes(const char *text, uint64_t *bytes, GError **error)
{
    size_t whole = strspn(text, DIGITS);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    size_t length = whole + (fraction ? 1 + fraction : 0);
    int shift = unit_shift(text + length + strspn(text + length, " \t"));
    g_autofree char *number = g_strndup(text, length);

    if (!whole || shift < 0) {
        return vhp_fail(error,
                        "'%s' is not a size: use a number with K, M, G or T, "
                        "such as 512M or 1.5G, or 'none'",
                        text);
    }

    /* A double holds every whole number up to the largest size. */
    double value =
        g_ascii_strtod(number, NULL) * (double)(UINT64_C(1) << shift);

    if (value > (double)VHP_MAX_SIZE_BYTES) {
        return vhp_fail(error, "'%s' is more than the largest size, 128T",
                        text);
    }
    *bytes = value > 0 && value < 1 ? 1 : (uint64_t)value;
    return true;
}

bool vhp_parse_frames(const char *text, uint64_t *frames, GError **error)
{
    uint64_t bytes;

    if (!g_ascii_strcasecmp(text, "none")) {
        *frames = UINT64_MAX;
        return true;
    }
    if (!vhp_parse_bytes(text, &bytes, error)) {
        return false;
    }
    if (bytes && bytes < VHP_FRAME_BYTES) {
        return vhp_fail(error,
                        "'%s' is less than one huge page (2M): is the unit "
                        "missing?",
                        text);
    }
    *frames = bytes >> VHP_FRAME_SHIFT;
    return true;
}

char *vhp_format_bytes(uint64_t bytes)
{
    static const char units[] = "KMGTPE";
    double value = (double)bytes / 1024;
    size_t unit = 0;

    if (!bytes) {
        return g_strdup("0");
    }
    for (; value >= 1024; unit++) {
        value /= 1024;
    }
    return g_strdup_printf("%.*f%c", value != (double)(uint64_t)value, value,
                           units[unit]);
}
