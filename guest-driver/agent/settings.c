/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "settings.h"

#include <stdlib.h>
#include <string.h>

#include "lib/keyfile.h"
#include "lib/estimator.h"
#include "lib/share.h"

static const char *const scopes[] = { "all", "advised", "off" };

static const struct Number {
    const char *key;
    size_t offset;
    uint32_t least, most;
} numbers[] = {
#define RULE(field) offsetof(VhpGuestRules, field)
    { "mapped-percent", RULE(mapped_percent), 50, 100 },
    { "used-percent", RULE(used_percent), 1, 100 },
    { "saving-used-percent", RULE(saving_used_percent), 0, 100 },
    { "trial-splits", RULE(trial_splits), 0, 32 },
    { "bloat-percent", RULE(bloat_percent), 0, 100 },
    { "pressure-percent", RULE(pressure_percent), 0, 50 },
    { "promotions-per-second", RULE(promotions_per_second), 1, 1024 },
    { "cpu-percent", RULE(cpu_percent), 1, 100 },
    { "gain-us-per-second", RULE(gain_us_per_s), 1, VHP_MAX_GAIN_US_PER_S },
    { "horizon-seconds", RULE(horizon_seconds), 1, VHP_MAX_HORIZON_SECONDS },
#undef RULE
};

typedef struct Reader {
    VhpAgentSettings *settings;
    VhpProgram *program; /* NULL in [agent] */
} Reader;

static bool read_number(const char *key, const char *text, uint32_t least,
                        uint32_t most, uint32_t *field, VhpTextError *error)
{
    uint64_t value;

    if (!vhp_text_number(text, 10, &value) || value < least || value > most) {
        return vhp_text_fail(error,
                             "%s is '%.40s', not a whole number from %u to %u",
                             key, text, least, most);
    }
    *field = value;
    return true;
}

static bool read_scope(const char *text, VhpScope *field, VhpTextError *error)
{
    int scope = vhp_text_choice(text, scopes, VHP_SCOPE_COUNT);

    if (scope < 0) {
        return vhp_text_fail(
            error, "promote is '%.40s', not all, advised or off", text);
    }
    *field = scope;
    return true;
}

static bool set_rule(VhpGuestRules *rules, const char *key, const char *value,
                     VhpTextError *error)
{
    uint64_t version;

    if (!strcmp(key, "version")) {
        return (vhp_text_number(value, 10, &version) &&
                version == VHP_SETTINGS_VERSION) ||
               vhp_text_fail(error, "version is '%.40s'; this agent reads %d",
                             value, VHP_SETTINGS_VERSION);
    }
    if (!strcmp(key, "promote")) {
        return read_scope(value, &rules->promote, error);
    }
    for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++) {
        const struct Number *number = &numbers[i];

        if (!strcmp(key, number->key)) {
            return read_number(number->key, value, number->least, number->most,
                               (uint32_t *)((char *)rules + number->offset),
                               error);
        }
    }
    return vhp_text_fail(error, "[agent] has no setting '%.40s'", key);
}

static bool set_program(VhpProgram *program, const char *key, const char *value,
                        VhpTextError *error)
{
    if (!strcmp(key, "weight")) {
        return read_number("weight", value, 1, VHP_MAX_WEIGHT, &program->weight,
                           error);
    }
    if (!strcmp(key, "promote")) {
        return read_scope(value, &program->promote, error);
    }
    if (strcmp(key, "profile") != 0) {
        return vhp_text_fail(
            error, "[program] has promote, weight and profile, but no '%.40s'",
            key);
    }
    if (!*value) {
        return vhp_text_fail(error, "profile needs the name of a file");
    }
    free(program->profile_path);
    program->profile_path = strdup(value);
    program->profile_line = error->line;
    return program->profile_path || vhp_text_fail(error, "out of memory");
}

static bool add_program(Reader *reader, const char *path, VhpTextError *error)
{
    VhpAgentSettings *settings = reader->settings;

    if (*path != '/') {
        return vhp_text_fail(error, "a program needs its full path, as in "
                                    "[program /usr/bin/redis-server]");
    }
    if (settings->count == VHP_MAX_PROGRAMS) {
        return vhp_text_fail(error, "there are more than %d programs",
                             VHP_MAX_PROGRAMS);
    }
    reader->program = &settings->programs[settings->count++];
    reader->program->path = strdup(path);
    reader->program->line = error->line;
    reader->program->weight = VHP_DEFAULT_WEIGHT;
    return reader->program->path || vhp_text_fail(error, "out of memory");
}

static bool take_entry(const VhpKeyfileEntry *entry, void *opaque,
                       VhpTextError *error)
{
    Reader *reader = opaque;

    if (entry->key && reader->program) {
        return set_program(reader->program, entry->key, entry->value, error);
    }
    if (entry->key) {
        return set_rule(&reader->settings->rules, entry->key, entry->value,
                        error);
    }
    reader->program = NULL;
    if (g_str_equal(entry->section, "program")) {
        return add_program(reader, entry->label, error);
    }
    return (g_str_equal(entry->section, "agent") && !*entry->label) ||
           vhp_text_fail(error, "the sections are [agent] and [program PATH]");
}

bool vhp_settings_parse(VhpAgentSettings *settings, const void *bytes,
                        size_t size, VhpTextError *error)
{
    Reader reader = { .settings = settings };
    VhpKeyfileReader syntax = { take_entry, &reader, .file_key = "profile" };

    *settings = (VhpAgentSettings){ .rules = vhp_default_guest_rules };
    if (vhp_keyfile_parse(&syntax, bytes, size, error)) {
        return true;
    }
    vhp_settings_clear(settings);
    return false;
}

void vhp_settings_clear(VhpAgentSettings *settings)
{
    while (settings->count) {
        VhpProgram *program = &settings->programs[--settings->count];

        free(program->path);
        free(program->profile_path);
        vhp_profile_clear(&program->profile);
    }
}

const VhpProgram *vhp_settings_program(const VhpAgentSettings *settings,
                                       const char *path)
{
    for (size_t i = 0; i < settings->count; i++) {
        if (!strcmp(settings->programs[i].path, path)) {
            return &settings->programs[i];
        }
    }
    return NULL;
}
