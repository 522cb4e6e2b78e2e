/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/text.h"

#include <string.h>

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
                    g_ascii_strcasecmp(unit + 1, "ib") != 0)) {
        return -1;
    }
    return 10 * (int)(prefix - prefixes + 1);
}

bool vhp_parse_frames(const char *text, uint64_t *frames, GError **error)
{
    if (!g_ascii_strcasecmp(text, "none")) {
        *frames = UINT64_MAX;
        return true;
    }

    size_t digits = strspn(text, "0123456789");
    int shift = unit_shift(text + digits + strspn(text + digits, " \t"));

    if (!digits || shift < 0) {
        return vhp_fail(error,
                        "'%s' is not a size: use a whole number with K, M, G "
                        "or T, such as 512M, or 'none'",
                        text);
    }

    uint64_t number = g_ascii_strtoull(text, NULL, 10);

    if (number > VHP_MAX_SIZE_BYTES >> shift) {
        return vhp_fail(error, "'%s' is more than the largest size, 128T",
                        text);
    }
    if (number && number << shift < VHP_FRAME_BYTES) {
        return vhp_fail(error,
                        "'%s' is less than one huge page (2M): is the unit "
                        "missing?",
                        text);
    }
    *frames = number << shift >> VHP_FRAME_SHIFT;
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
