/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/procfs.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_ORDERS 20
#define READ_BYTES 8192

bool vhp_procfs_can_scan(int pagemap)
{
    /* A request starts with its own size. This one asks for an empty range. */
    uint64_t request[12] = { sizeof(request) };

    return ioctl(pagemap, VHP_PAGEMAP_SCAN, request) >= 0;
}

char *vhp_procfs_read(const char *root, GError **error, const char *format, ...)
{
    g_autofree char *name = NULL;
    g_autofree char *path = NULL;
    va_list args;
    char *text;

    va_start(args, format);
    name = g_strdup_vprintf(format, args);
    va_end(args);
    path = g_build_filename(root, name, NULL);
    return g_file_get_contents(path, &text, NULL, error) ? g_strstrip(text) :
                                                           NULL;
}

char *vhp_procfs_reread(int fd)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char piece[READ_BYTES];
    ssize_t size;

    while ((size = pread(fd, piece, sizeof(piece), (off_t)text->len)) > 0) {
        g_string_append_len(text, piece, size);
    }
    return size ? NULL : g_strdup(g_strstrip(text->str));
}

static const char *next_line(const char *line)
{
    const char *end = strchr(line, '\n');

    return end ? end + 1 : NULL;
}

bool vhp_procfs_field(const char *text, const char *key, uint64_t *value)
{
    for (const char *line = text; line; line = next_line(line)) {
        const char *rest =
            g_str_has_prefix(line, key) ? line + strlen(key) : "";
        size_t gap = strspn(rest, ": \t");

        if ((gap || !*key) && g_ascii_isdigit(rest[gap])) {
            *value = g_ascii_strtoull(rest + gap, NULL, 10);
            return true;
        }
    }
    return false;
}

char *vhp_procfs_choice(const char *text)
{
    const char *start = text ? strchr(text, '[') : NULL;

    return start ? g_strndup(start + 1, strcspn(start + 1, "]")) : NULL;
}

bool vhp_procfs_chose(const char *text, const char *choice)
{
    g_autofree char *chosen = vhp_procfs_choice(text);

    return !g_strcmp0(chosen, choice);
}

char *vhp_procfs_cgroup(const char *text)
{
    for (const char *line = text; line; line = next_line(line)) {
        if (g_str_has_prefix(line, "0::")) {
            line += strlen("0::");
            return g_strndup(line, strcspn(line, "\n"));
        }
    }
    return NULL;
}

/* A line reads "Node 0, zone   Normal   12   7   0", and so on. */
void vhp_procfs_free_blocks(const char *text, VhpFreeBlocksFunc *func,
                            void *opaque)
{
    for (const char *line = text; line; line = next_line(line)) {
        char node[16], zone[16];
        const char *at;
        int length = 0;

        if (sscanf(line, "Node %15[0-9], zone %15s%n", node, zone, &length) !=
            2) {
            continue;
        }
        at = line + length;
        for (unsigned order = 0; order < MAX_ORDERS; order++) {
            char *end;

            at += strspn(at, " ");
            if (!g_ascii_isdigit(*at)) {
                break;
            }
            func(opaque, g_ascii_strtoull(node, NULL, 10), zone, order,
                 g_ascii_strtoull(at, &end, 10));
            at = end;
        }
    }
}
