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

/* Takes "NAME" or "guest=NAME" among options, where ",," is a comma. */
static char *guest_name(const char *options)
{
    for (const char *at = options; *at;) {
        g_autoptr(GString) option = g_string_new(NULL);
        bool first = at == options;

        for (; *at && (*at != ',' || *++at == ','); at++) {
            g_string_append_c(option, *at);
        }
        if (g_str_has_prefix(option->str, "guest=")) {
            return vhp_text_clean(option->str + strlen("guest="), 256);
        }
        if (first && !strchr(option->str, '=')) {
            return vhp_text_clean(option->str, 256);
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
