/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/keyfile.h"

#include <string.h>

typedef struct Parser {
    const VhpKeyfileReader *reader;
    char *section;
    char *label;
} Parser;

/* The bytes in the blank of any kind that @text starts with, or zero */
static size_t blank_length(const char *text)
{
    gunichar c = g_utf8_get_char_validated(text, -1);

    return g_unichar_validate(c) && g_unichar_isspace(c) ?
               (size_t)(g_utf8_next_char(text) - text) :
               0;
}

static char *trim(char *text)
{
    char *end;

    while (blank_length(text)) {
        text += blank_length(text);
    }
    end = text;
    for (char *at = text; *at;) {
        size_t blank = blank_length(at);

        at += blank ?: 1;
        end = blank ? end : at;
    }
    *end = '\0';
    return text;
}

/* A comment starts at the beginning of a line, or after a blank. */
static void drop_comment(char *line)
{
    bool after_blank = true;

    for (char *at = line; *at; at += blank_length(at) ?: 1) {
        if (after_blank && (*at == '#' || *at == ';')) {
            *at = '\0';
            return;
        }
        after_blank = blank_length(at);
    }
}

/* Returns NULL if the quote is not closed. */
static char *unquote(char *text)
{
    size_t length = strlen(text);

    if (*text != '"' && *text != '\'') {
        return text;
    }
    if (length < 2 || text[length - 1] != *text) {
        return NULL;
    }
    text[length - 1] = '\0';
    return text + 1;
}

/* Taken as it stands, it would be a pattern that matches nothing. */
static bool refuse_open_quote(const char *text, VhpTextError *error)
{
    return vhp_text_fail(error, "the quote is not closed in %.80s", text);
}

char *vhp_keyfile_quote(const char *text)
{
    bool plain = !strchr("\"'#; ", *text) && !g_str_has_suffix(text, " ");

    return plain ? g_strdup(text) : g_strdup_printf("\"%s\"", text);
}

static bool pass_on(const Parser *parser, const char *key, const char *value,
                    VhpTextError *error)
{
    VhpKeyfileEntry entry = { error->line, parser->section, parser->label, key,
                              value };

    return parser->reader->take(&entry, parser->reader->opaque, error);
}

static bool read_heading(Parser *parser, char *line, VhpTextError *error)
{
    char *name, *label;

    if (!g_str_has_suffix(line, "]")) {
        return vhp_text_fail(error, "'%.80s' does not end with ']'", line);
    }
    line[strlen(line) - 1] = '\0';
    name = label = trim(line + 1);
    while (*label && !blank_length(label)) {
        label++;
    }

    g_free(parser->section);
    g_free(parser->label);
    parser->section = g_ascii_strdown(name, label - name);
    label = trim(label);
    parser->label = g_strdup(unquote(label));
    return parser->label ? pass_on(parser, NULL, NULL, error) :
                           refuse_open_quote(label, error);
}

static bool read_setting(const Parser *parser, char *line, VhpTextError *error)
{
    char *equals = strchr(line, '=');

    if (!equals) {
        return vhp_text_fail(
            error, "expected 'key = value' or '[section]', not '%.80s'", line);
    }
    if (!parser->section) {
        return vhp_text_fail(error, "'%.80s' comes before any [section]", line);
    }
    *equals = '\0';

    g_autofree char *key = g_ascii_strdown(trim(line), -1);
    char *text = trim(equals + 1), *value = unquote(text);

    g_strdelimit(key, "_", '-');
    if (!value && g_strcmp0(key, parser->reader->file_key) != 0) {
        return refuse_open_quote(text, error);
    }
    return pass_on(parser, key, value ?: text, error);
}

static bool read_line(void *parser, char *line, VhpTextError *error)
{
    drop_comment(line);
    line = trim(line);
    return !*line || (*line == '[' ? read_heading(parser, line, error) :
                                     read_setting(parser, line, error));
}

bool vhp_keyfile_parse(const VhpKeyfileReader *reader, const void *bytes,
                       size_t size, VhpTextError *error)
{
    Parser parser = { .reader = reader };
    bool ok = vhp_text_lines(bytes, size, read_line, &parser, error);

    g_free(parser.section);
    g_free(parser.label);
    return ok;
}
