/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/qemu-args.h"

#include <string.h>

#include "lib/text.h"

const char *vhp_qemu_option(const char *cmdline, size_t size,
                            const char *option)
{
    const char *before = "";

    for (const char *arg = cmdline; arg < cmdline + size;
         arg += strlen(arg) + 1) {
        if (before[0] == '-' &&
            g_str_equal(before + 1 + (before[1] == '-'), option)) {
            return arg;
        }
        before = arg;
    }
    return NULL;
}

/* Takes the next of a list's parts, in which ",," is a comma. */
static char *next_part(const char **at)
{
    GString *part = g_string_new(NULL);

    for (; **at && (**at != ',' || *++*at == ','); ++*at) {
        g_string_append_c(part, **at);
    }
    return g_string_free(part, false);
}

/* libvirt writes devices so. Their names and IDs never need an escape. */
static char *json_property(const char *object, const char *name)
{
    g_autofree char *pattern =
        g_strdup_printf("[\"']%s[\"']\\s*:\\s*(?|[\"']([^\"']*)|(\\d+))", name);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    return g_regex_match(regex, object, 0, &match) ?
               g_match_info_fetch(match, 1) :
               NULL;
}

char *vhp_qemu_property(const char *argument, const char *name)
{
    size_t length = strlen(name);

    if (argument && argument[0] == '{') {
        return json_property(argument, name);
    }
    for (const char *at = argument; at && *at;) {
        g_autofree char *part = next_part(&at);

        if (g_str_equal(part, name)) {
            return g_strdup("on");
        }
        if (g_str_has_prefix(part, name) && part[length] == '=') {
            return g_strdup(part + length + 1);
        }
    }
    return NULL;
}

const char *vhp_qemu_find(const char *cmdline, size_t size, const char *option,
                          const char *name, const char *value)
{
    const char *end = cmdline + size, *argument = cmdline;

    while (value &&
           (argument = vhp_qemu_option(argument, end - argument, option))) {
        g_autofree char *found =
            strstr(argument, value) ? vhp_qemu_property(argument, name) : NULL;

        if (!g_strcmp0(found, value)) {
            return argument;
        }
    }
    return NULL;
}

bool vhp_qemu_has_device(const char *cmdline, size_t size, const char *prefix)
{
    const char *end = cmdline + size, *device = cmdline;

    while ((device = vhp_qemu_option(device, end - device, "device"))) {
        g_autofree char *driver = vhp_qemu_property(device, "driver");

        if (g_str_has_prefix(driver ?: device, prefix)) {
            return true;
        }
    }
    return false;
}

/* Takes "NAME" or "guest=NAME" among options. */
static char *guest_name(const char *options)
{
    for (const char *at = options; *at;) {
        bool first = at == options;
        g_autofree char *part = next_part(&at);

        if (g_str_has_prefix(part, "guest=")) {
            return vhp_text_clean(part + strlen("guest="), 256);
        }
        if (first && !strchr(part, '=')) {
            return vhp_text_clean(part, 256);
        }
    }
    return NULL;
}

char *vhp_qemu_name(const char *cmdline, size_t size)
{
    const char *end = cmdline + size, *options = cmdline;
    char *name = NULL;

    /* The option may be given again, for its other settings. */
    while (!name &&
           (options = vhp_qemu_option(options, end - options, "name"))) {
        name = guest_name(options);
    }
    return name;
}
