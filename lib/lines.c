/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/lines.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/text.h"

#define BYTE_ORDER_MARK 0xfeff
#define DOS_END_OF_FILE '\x1a'

bool vhp_text_fail(VhpTextError *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->cause, sizeof(error->cause), format, arguments);
    va_end(arguments);

    /* The cause quotes the file, and may be printed on a terminal. */
    g_autofree char *clean = vhp_text_clean(error->cause, SIZE_MAX);
    size_t length = g_strlcpy(error->cause, clean, sizeof(error->cause));

    /* The last character may have been cut in two. */
    if (length >= sizeof(error->cause)) {
        *g_utf8_prev_char(error->cause + sizeof(error->cause) - 1) = '\0';
    }
    return false;
}

GBytes *vhp_text_load(const char *path, VhpTextError *error)
{
    char *bytes = g_malloc(VHP_TEXT_MAX_BYTES + 1);
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(bytes, 1, VHP_TEXT_MAX_BYTES + 1, file) : 0;
    bool ok = file && !ferror(file);
    GBytes *loaded;

    error->line = 0;
    if (!ok) {
        vhp_text_fail(error, "%s", strerror(errno));
    }
    if (file) {
        fclose(file);
    }
    loaded = ok ? g_bytes_new(bytes, size) : NULL;
    g_free(bytes);
    return loaded;
}

/*
 * Returns NULL for what is not text. Not with g_convert(): a static program
 * cannot load the C library's converters.
 */
static char *as_utf8(const void *bytes, size_t size)
{
    g_autoptr(GByteArray) copy =
        g_byte_array_append(g_byte_array_new(), bytes, size);
    gunichar2 *units = (gunichar2 *)copy->data;
    glong used = 0;
    char *text;

    if (size >= 2 && units[0] == GUINT16_SWAP_LE_BE(BYTE_ORDER_MARK)) {
        swab(bytes, units, (ssize_t)size);
    }
    if (size < 2 || units[0] != BYTE_ORDER_MARK) {
        return memchr(bytes, 0, size) ? NULL : g_strndup(bytes, size);
    }
    text = g_utf16_to_utf8(units, (glong)(size / 2), &used, NULL, NULL);
    if ((size_t)used != size / 2) {
        g_clear_pointer(&text, g_free);
    }
    return text;
}

/* Every line comes to end in '\n', and every space to be plain. */
static void normalise(char *text)
{
    static const char *const swaps[][2] = {
        { "\r\n", "\n" },    { "\r", "\n" },          { "\xef\xbb\xbf", "" },
        { "\xc2\xa0", " " }, { "\xe2\x80\xaf", " " }, { "\xe2\x80\x8b", "" },
    };
    const size_t count = sizeof(swaps) / sizeof(*swaps);
    char *out = text;

    while (*text && !(*text == DOS_END_OF_FILE && !text[1])) {
        size_t i = 0;

        while (i < count &&
               strncmp(text, swaps[i][0], strlen(swaps[i][0])) != 0) {
            i++;
        }
        if (i == count) {
            *out++ = *text++;
        } else {
            text += strlen(swaps[i][0]);
            out = mempcpy(out, swaps[i][1], strlen(swaps[i][1]));
        }
    }
    *out = '\0';
}

static bool split_lines(char *text, VhpLineFunc *func, void *opaque,
                        VhpTextError *error)
{
    for (error->line = 1; text; error->line++) {
        char *line = strsep(&text, "\n");
        char first = line[strspn(line, " \t")];

        if (first && first != '#' && !func(opaque, line, error)) {
            return false;
        }
    }
    error->line = 0;
    return true;
}

bool vhp_text_lines(const void *bytes, size_t size, VhpLineFunc *func,
                    void *opaque, VhpTextError *error)
{
    error->line = 0;
    if (size > VHP_TEXT_MAX_BYTES) {
        return vhp_text_fail(error, "is larger than 1 MiB");
    }

    g_autofree char *text = size ? as_utf8(bytes, size) : g_strdup("");

    if (!text) {
        return vhp_text_fail(error, "is not text: save it as plain UTF-8");
    }
    normalise(text);
    return split_lines(text, func, opaque, error);
}

char *vhp_text_trim(char *text)
{
    size_t length = strlen(text);

    while (length && isspace((unsigned char)text[length - 1])) {
        text[--length] = '\0';
    }
    return text + strspn(text, " \t");
}

int vhp_text_choice(const char *word, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!strcasecmp(word, names[i])) {
            return (int)i;
        }
    }
    return -1;
}

bool vhp_text_number(const char *text, int base, uint64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, base);
    return isdigit((unsigned char)*text) && !*end && !errno;
}
