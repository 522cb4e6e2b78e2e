/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "files.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "profile-file.h"

static bool report(const char *path, const VhpTextError *error)
{
    if (error->line) {
        warnx("%s:%u: %s", path, error->line, error->cause);
    } else {
        warnx("%s: %s", path, error->cause);
    }
    return false;
}

bool load_profile(VhpProfile *profile, const char *path)
{
    VhpTextError error;
    g_autoptr(GBytes) bytes = vhp_text_load(path, &error);

    return (bytes && vhp_profile_parse(profile, g_bytes_get_data(bytes, NULL),
                                       g_bytes_get_size(bytes), &error)) ||
           report(path, &error);
}

/* A relative name starts at the configuration file's folder. */
static bool load_profile_of(VhpProgram *program, const char *config)
{
    const char *slash = strrchr(config, '/');
    int folder =
        slash && *program->profile_path != '/' ? (int)(slash + 1 - config) : 0;
    char *path;
    bool ok;

    if (asprintf(&path, "%.*s%s", folder, config, program->profile_path) < 0) {
        warnx("out of memory");
        return false;
    }
    ok = load_profile(&program->profile, path);
    if (!ok) {
        warnx("%s:%u: this profile cannot be used", config,
              program->profile_line);
    }
    free(path);
    return ok;
}

/* A process is known by the file that it runs, whatever link started it. */
static bool resolve_program(VhpAgentSettings *settings, VhpProgram *program,
                            const char *config)
{
    char *real = realpath(program->path, NULL);

    if (real) {
        free(program->path);
        program->path = real;
    } else {
        warn("%s:%u: warning: %s", config, program->line, program->path);
    }

    const VhpProgram *first = vhp_settings_program(settings, program->path);

    if (first != program) {
        warnx("%s:%u: line %u already names the program %s", config,
              program->line, first->line, program->path);
        return false;
    }
    return !program->profile_path || load_profile_of(program, config);
}

bool load_settings(VhpAgentSettings *settings, const char *path)
{
    VhpTextError error;
    g_autoptr(GBytes) bytes = NULL;
    bool ok;

    if (!path && access(AGENT_CONFIG_FILE, F_OK) < 0 && errno == ENOENT) {
        return vhp_settings_parse(settings, "", 0, &error);
    }
    path = path ?: AGENT_CONFIG_FILE;
    bytes = vhp_text_load(path, &error);
    ok = bytes && vhp_settings_parse(settings, g_bytes_get_data(bytes, NULL),
                                     g_bytes_get_size(bytes), &error);
    if (!ok) {
        return report(path, &error);
    }
    for (size_t i = 0; ok && i < settings->count; i++) {
        ok = resolve_program(settings, &settings->programs[i], path);
    }
    if (!ok) {
        vhp_settings_clear(settings);
    }
    return ok;
}
