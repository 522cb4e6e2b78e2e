/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads text files line by line, as editors and spreadsheets save it. */
#ifndef VHP_LINES_H
#define VHP_LINES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <glib.h>

#define VHP_TEXT_MAX_BYTES (1 << 20)

typedef struct VhpTextError {
    unsigned line; /* or 0, if it concerns the whole file */
    char cause[512];
} VhpTextError;

/* Sets the cause, and returns false. */
bool vhp_text_fail(VhpTextError *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/*
 * Returns NULL if it cannot be read. Of a file that is too large, it has too
 * much.
 */
GBytes *vhp_text_load(const char *path, VhpTextError *error);

typedef bool VhpLineFunc(void *opaque, char *line, VhpTextError *error);

/*
 * Calls @func with each line that is not blank or a '#' comment, as UTF-8
 * without its ending. UTF-16, byte order marks and odd spaces make no
 * difference.
 */
bool vhp_text_lines(const void *bytes, size_t size, VhpLineFunc *func,
                    void *opaque, VhpTextError *error);

/* Drops blanks from both ends, in place. */
char *vhp_text_trim(char *text);

/* The index of @word in @names, in any case, or -1 */
int vhp_text_choice(const char *word, const char *const *names, size_t count);

/* Takes all of @text. A @base of 0 allows hex and octal, as in C. */
bool vhp_text_number(const char *text, int base, uint64_t *value);

#endif
