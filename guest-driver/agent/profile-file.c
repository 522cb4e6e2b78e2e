/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "profile-file.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define FIXED_CELLS 3
#define MAX_CELLS (FIXED_CELLS + 3 * VHP_ROW_MAX_CONDITIONS)
#define MAX_NUMBER_BYTES 40

static const char *const policies[] = { "huge", "eager" };
static const char *const sections[] = { "code", "data", "heap", "mmap" };
static const char *const quantities[] = {
    "section_off", "addr", "len", "prot", "flags", "fd", "off",
};

typedef struct Cells {
    const char *text[MAX_CELLS];
    size_t count;
    char delimiter;
} Cells;

/* Cuts the first cell off @rest. Returns NULL if a quote is left open. */
static char *take_cell(char **rest, char delimiter)
{
    char *cell = *rest, *out = cell, *at = cell;
    bool quoted = false;

    for (; *at && (quoted || *at != delimiter); at++) {
        if (*at == '"') {
            quoted = !quoted;
        } else {
            *out++ = *at;
        }
    }
    *rest = *at ? at + 1 : NULL;
    *out = '\0';
    cell = vhp_text_trim(cell);
    /* Spreadsheets keep text from being a formula with 'text or ="text". */
    if ((*cell == '\'' || *cell == '=') && cell[1]) {
        cell++;
    }
    return quoted ? NULL : cell;
}

/* Spreadsheets pad short rows with empty cells, which do not count. */
static bool split_cells(Cells *cells, char *line, VhpTextError *error)
{
    const char *mark = strpbrk(line, ",;|") ?: strchr(line, '\t');
    const char *tab = strchr(line + strspn(line, " \t"), '\t');

    /* A tab before the first comma is a delimiter, unless it only pads. */
    if (tab && tab + strspn(tab, " \t") < mark) {
        mark = tab;
    }
    *cells = (Cells){ .delimiter = mark ? *mark : ',' };
    for (size_t i = 0; line; i++) {
        const char *cell = take_cell(&line, cells->delimiter);

        if (!cell) {
            return vhp_text_fail(error, "a quote is not closed");
        }
        if (i < MAX_CELLS) {
            cells->text[i] = cell;
        } else if (*cell) {
            return vhp_text_fail(error, "a row has at most %d conditions",
                                 VHP_ROW_MAX_CONDITIONS);
        }
        cells->count = *cell ? i + 1 : cells->count;
    }
    return true;
}

/*
 * Undoes a spreadsheet's number format: 1,234,567 and 1 234 and 12.00. It
 * leaves 1.234 alone, and 1,234 where the comma may be a decimal one.
 */
static void unformat(char *text, char delimiter)
{
    char *last = text + strlen(text);

    while (last > text && last[-1] == '0') {
        last--;
    }
    if (last > text && strchr(".,", last[-1]) && *last && strlen(last) < 3) {
        last[-1] = '\0';
    }

    size_t lead = strspn(text, "0123456789"), groups = 0;
    char mark = text[lead], *at = text + lead;

    if (!lead || lead > 3 || *text == '0' || !mark || !strchr(",. '", mark)) {
        return;
    }
    for (; *at == mark && strspn(at + 1, "0123456789") == 3; at += 4) {
        groups++;
    }
    if (*at ||
        (groups == 1 && (mark == '.' || (mark == ',' && delimiter != ',')))) {
        return;
    }
    for (at = strchr(text, mark); at; at = strchr(at, mark)) {
        memmove(at, at + 1, strlen(at));
    }
}

static bool read_number(const Cells *cells, size_t index, const char *what,
                        uint64_t *value, VhpTextError *error)
{
    const char *cell = cells->text[index];
    char plain[MAX_NUMBER_BYTES];

    if (snprintf(plain, sizeof(plain), "%s", cell + (*cell == '+')) <
        (int)sizeof(plain)) {
        unformat(plain, cells->delimiter);
        if (vhp_text_number(plain, 0, value)) {
            return true;
        }
    }
    if (isdigit((unsigned char)*cell) && strcasestr(cell, "e+")) {
        return vhp_text_fail(error,
                             "the %s '%.40s' may have been rounded: format "
                             "its column as text, and save all digits",
                             what, cell);
    }
    return vhp_text_fail(error,
                         "the %s '%.40s' is not a whole number from 0 to "
                         "2^64-1: write it as 4096 or 0x1000",
                         what, cell);
}

/* A benefit is an estimate, so unlike an address it may be rounded: 4.15E+11 */
static bool read_benefit(const Cells *cells, uint64_t *value,
                         VhpTextError *error)
{
    const char *cell = cells->text[2];
    char plain[MAX_NUMBER_BYTES], *end;

    if (isdigit((unsigned char)*cell) && strcasestr(cell, "e+") &&
        !strpbrk(cell, "xX") && strlen(cell) < sizeof(plain)) {
        snprintf(plain, sizeof(plain), "%s", cell);
        if (plain[1] == ',') {
            plain[1] = '.';
        }

        long double cycles = strtold(plain, &end) + 0.5L;

        if (!*end && cycles < 0x1p64L) {
            *value = (uint64_t)cycles;
            return true;
        }
    }
    return read_number(cells, 2, "benefit", value, error);
}

static bool read_condition(VhpCondition *condition, const Cells *cells,
                           size_t first, VhpTextError *error)
{
    const char *name = cells->text[first], *sign = cells->text[first + 1];
    int quantity = vhp_text_choice(name, quantities, VHP_QUANTITY_COUNT);

    if (quantity < 0) {
        return vhp_text_fail(error,
                             "the quantity '%.40s' is not section_off, addr, "
                             "len, prot, flags, fd or off",
                             name);
    }
    if (strlen(sign) != 1 || !strchr("=<>", *sign)) {
        return vhp_text_fail(error, "the operator '%.40s' is not =, < or >",
                             sign);
    }
    *condition = (VhpCondition){ quantity, *sign, UINT64_MAX };
    return (quantity == VHP_QUANTITY_FD &&
            !strcmp(cells->text[first + 2], "-1")) ||
           read_number(cells, first + 2, "value", &condition->value, error);
}

static bool check_bounds(const VhpRow *row, VhpTextError *error)
{
    const VhpCondition *end = row->conditions + row->count;

    for (const VhpCondition *low = row->conditions; low < end; low++) {
        for (const VhpCondition *high = row->conditions; high < end; high++) {
            if (low->quantity == high->quantity && low->comparison == '>' &&
                high->comparison == '<' && low->value > high->value) {
                return vhp_text_fail(
                    error,
                    "%s cannot be above %#" PRIx64 " and below %#" PRIx64,
                    quantities[low->quantity], low->value, high->value);
            }
        }
    }
    return true;
}

static bool read_row(VhpRow *row, const Cells *cells, VhpTextError *error)
{
    for (size_t i = 0; i < cells->count; i++) {
        if (!*cells->text[i]) {
            return vhp_text_fail(error, "column %zu is empty", i + 1);
        }
    }
    if (cells->count < FIXED_CELLS) {
        return vhp_text_fail(error, "a row starts with policy,section,benefit");
    }

    int policy = vhp_text_choice(cells->text[0], policies, VHP_POLICY_COUNT);
    int section = vhp_text_choice(cells->text[1], sections, VHP_SECTION_COUNT);

    if (policy < 0) {
        return vhp_text_fail(error, "the policy '%.40s' is not huge or eager",
                             cells->text[0]);
    }
    if (section < 0) {
        return vhp_text_fail(
            error, "the section '%.40s' is not code, data, heap or mmap",
            cells->text[1]);
    }
    *row = (VhpRow){ .policy = policy, .section = section };
    if (!read_benefit(cells, &row->benefit, error)) {
        return false;
    }
    for (size_t first = FIXED_CELLS; first < cells->count; first += 3) {
        if (first + 3 > cells->count) {
            return vhp_text_fail(
                error, "the condition '%.40s' is not quantity,operator,value",
                cells->text[first]);
        }
        if (!read_condition(&row->conditions[row->count++], cells, first,
                            error)) {
            return false;
        }
    }
    return check_bounds(row, error);
}

/* What a spreadsheet's user may have put above the rows */
static bool is_heading(const Cells *cells)
{
    return !strcasecmp(cells->text[0], "policy") ||
           (cells->count == 1 && !strcasecmp(cells->text[0], "sep="));
}

/* It needs a space beside it, unlike a spreadsheet's errors, such as #REF!. */
static void drop_comment(char *line)
{
    bool quoted = false;

    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (*at == '#' && !quoted &&
            (at[1] == ' ' || !at[1] || (at > line && at[-1] == ' '))) {
            *at = '\0';
            return;
        }
    }
}

static bool read_line(void *opaque, char *line, VhpTextError *error)
{
    VhpProfile *profile = opaque;
    Cells cells;
    VhpRow row;

    drop_comment(line);
    if (!split_cells(&cells, line, error)) {
        return false;
    }
    if (!cells.count || *cells.text[0] == '#' ||
        (!profile->count && is_heading(&cells))) {
        return true;
    }
    if (!read_row(&row, &cells, error)) {
        return false;
    }
    return vhp_profile_add(profile, &row) ||
           vhp_text_fail(error, "no room: a profile has at most %d rows",
                         VHP_PROFILE_MAX_ROWS);
}

bool vhp_profile_parse(VhpProfile *profile, const void *bytes, size_t size,
                       VhpTextError *error)
{
    *profile = (VhpProfile){ 0 };
    if (!vhp_text_lines(bytes, size, read_line, profile, error)) {
        vhp_profile_clear(profile);
        return false;
    }
    return profile->count || vhp_text_fail(error, "has no rows");
}

void vhp_row_format(const VhpRow *row, char text[VHP_ROW_TEXT_BYTES])
{
    int length =
        snprintf(text, VHP_ROW_TEXT_BYTES, "%s,%s,%" PRIu64,
                 policies[row->policy], sections[row->section], row->benefit);

    for (size_t i = 0; i < row->count; i++) {
        const VhpCondition *condition = &row->conditions[i];

        length += snprintf(text + length, VHP_ROW_TEXT_BYTES - length,
                           ",%s,%c,0x%" PRIx64, quantities[condition->quantity],
                           condition->comparison, condition->value);
    }
}
