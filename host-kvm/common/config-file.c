/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "config-file.h"

#include <errno.h>
#include <sys/stat.h>

typedef struct Reading {
    const char *path;
    VhpConfigEntryFunc *func;
    void *opaque;
} Reading;

/* Blanks of every kind become spaces. */
static char *plain_text(const char *text)
{
    g_autoptr(GString) out = g_string_new(NULL);

    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);

        g_string_append_unichar(out, g_unichar_isspace(c) ? ' ' : c);
    }
    return vhp_text_clean(out->str, SIZE_MAX);
}

static bool take(const VhpKeyfileEntry *raw, void *opaque, VhpTextError *error)
{
    const Reading *reading = opaque;

    if (!g_utf8_validate(raw->key ? raw->value : raw->label, -1, NULL)) {
        return vhp_text_fail(error, "is not UTF-8");
    }

    g_autofree char *where = g_strdup_printf("%s:%u", reading->path, raw->line);
    g_autofree char *label = plain_text(raw->label);
    g_autofree char *value = raw->key ? plain_text(raw->value) : NULL;
    VhpKeyfileEntry entry = { raw->line, raw->section, label, raw->key, value };
    g_autoptr(GError) cause = NULL;

    return reading->func(&entry, where, reading->opaque, &cause) ||
           vhp_text_fail(error, "%s", cause->message);
}

static bool read_file(Reading *reading, VhpTextError *error)
{
    VhpKeyfileReader reader = { .take = take, .opaque = reading };
    struct stat info;

    if (stat(reading->path, &info) < 0) {
        return vhp_text_fail(error, "%s", g_strerror(errno));
    }
    /* A link to /dev/null is the usual way to mask a file. */
    if (S_ISCHR(info.st_mode)) {
        return true;
    }
    /* A pipe would keep the daemon waiting. */
    if (!S_ISREG(info.st_mode) || info.st_size > VHP_TEXT_MAX_BYTES) {
        return vhp_text_fail(error, "not a regular file of at most 1 MiB");
    }

    g_autoptr(GBytes) bytes = vhp_text_load(reading->path, error);

    return bytes && vhp_keyfile_parse(&reader, g_bytes_get_data(bytes, NULL),
                                      g_bytes_get_size(bytes), error);
}

bool vhp_config_file_read(const char *path, VhpConfigEntryFunc *func,
                          void *opaque, GError **error)
{
    Reading reading = { path, func, opaque };
    VhpTextError failure = { 0 };

    if (read_file(&reading, &failure)) {
        return true;
    }
    return failure.line ?
               vhp_fail(error, "%s:%u: %s", path, failure.line, failure.cause) :
               vhp_fail(error, "%s: %s", path, failure.cause);
}
