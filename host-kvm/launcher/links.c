/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "links.h"

#include <string.h>

#include <glib.h>

/* Linux follows no more than this either. */
#define MAX_LINKS 40

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (int)(slash + 1 - path) : 0;
}

char *vhp_qemu_named_by(const char *path)
{
    const char *name = path + folder_length(path);

    if (!g_str_has_prefix(name, VHP_LAUNCHER_NAME "-")) {
        return NULL;
    }
    return g_strdup_printf("%.*s%s", folder_length(path), path,
                           name + strlen(VHP_LAUNCHER_NAME "-"));
}

static char *follow(const char *link)
{
    g_autofree char *target = g_file_read_link(link, NULL);

    return !target || *target == '/' ?
               g_steal_pointer(&target) :
               g_strdup_printf("%.*s%s", folder_length(link), link, target);
}

char *vhp_qemu_behind(const char *path)
{
    /* With a slash, no later search of PATH can find another QEMU. */
    g_autofree char *link =
        g_strconcat(folder_length(path) ? "" : "./", path, NULL);
    g_autofree char *missing = NULL;

    for (int i = 0; link && i < MAX_LINKS; i++) {
        g_autofree char *qemu = vhp_qemu_named_by(link);
        g_autofree char *last = link;

        link = follow(last);
        if (qemu && g_file_test(qemu, G_FILE_TEST_EXISTS)) {
            return g_steal_pointer(&qemu);
        }
        missing = missing ?: g_steal_pointer(&qemu);
    }
    return g_steal_pointer(&missing);
}
