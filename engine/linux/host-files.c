/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/host-files.h"

#include <fcntl.h>
#include <unistd.h>

#include "virtio_hugepage_link.h"

static void note_denial(VhpHostReader *reader, const char *path)
{
    reader->denials++;
    if (reader->on_denied && !g_quark_try_string(path)) {
        g_quark_from_string(path);
        reader->on_denied(path);
    }
}

static void hold_file(VhpHostReader *reader, const char *path)
{
    int fd = g_hash_table_contains(reader->held, path) ?
                 -1 :
                 open(path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0) {
        g_hash_table_insert(reader->held, g_strdup(path), GINT_TO_POINTER(fd));
    }
}

static char *read_held_file(VhpHostReader *reader, const char *path)
{
    void *fd;

    return reader->held &&
                   g_hash_table_lookup_extended(reader->held, path, NULL, &fd) ?
               vhp_procfs_reread(GPOINTER_TO_INT(fd)) :
               NULL;
}

bool vhp_host_root_has_changed(const VhpHostReader *reader)
{
    g_autofree char *proc = g_build_filename(reader->root, "proc/self", NULL);

    return reader->held && !g_file_test(proc, G_FILE_TEST_EXISTS);
}

char *vhp_host_text(VhpHostReader *reader, const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(reader->root, folder, name, NULL);
    g_autoptr(GError) error = NULL;
    /* Opening is slow, and QEMU may have changed its root or its user since. */
    char *text =
        read_held_file(reader, path) ?:
            vhp_procfs_read(reader->root, &error, "%s/%s", folder, name);

    if (text && reader->holding) {
        hold_file(reader, path);
    }
    if (!text && !g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT) &&
        !vhp_host_root_has_changed(reader)) {
        note_denial(reader, path);
    }
    return text;
}

char *vhp_host_optional_text(VhpHostReader *reader, const char *folder,
                             const char *name)
{
    VhpHostReader quiet = *reader;

    quiet.on_denied = NULL;
    return vhp_host_text(&quiet, folder, name);
}

uint64_t vhp_host_number(VhpHostReader *reader, const char *folder,
                         const char *name)
{
    g_autofree char *text = vhp_host_text(reader, folder, name);
    uint64_t number;

    return vhp_procfs_field(text, "", &number) ? number : VHP_LINK_NONE;
}
