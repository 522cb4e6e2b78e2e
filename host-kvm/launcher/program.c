/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "program.h"

#include <link.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <glib.h>

/*
 * Every system emulator prints this for -version, however it was configured,
 * named or stripped. The digit after it tells QEMU from programs that only look
 * for the text, as this one does.
 */
static bool has_qemus_banner(const char *data, size_t size)
{
    static const char banner[] = "QEMU emulator version ";
    const char *end = data + size;

    while ((data = memmem(data, end - data, banner, strlen(banner)))) {
        data += strlen(banner);
        if (data < end && g_ascii_isdigit(*data)) {
            return true;
        }
    }
    return false;
}

/* Constants come after the code, so searching backwards reads the least. */
static int search_first_object(struct dl_phdr_info *object, size_t unused,
                               void *found)
{
    for (size_t i = object->dlpi_phnum; i-- && !*(bool *)found;) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        *(bool *)found = segment->p_type == PT_LOAD &&
                         (segment->p_flags & (PF_R | PF_W)) == PF_R &&
                         has_qemus_banner(GSIZE_TO_POINTER(object->dlpi_addr +
                                                           segment->p_vaddr),
                                          segment->p_filesz);
    }
    return 1;
}

bool vhp_program_is_qemu(void)
{
    bool found = false;

    dl_iterate_phdr(search_first_object, &found);
    return found;
}

/* A static wrapper does no harm, since it passes the environment on. */
static bool is_static_qemu(const char *path)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    const char *data = file ? g_mapped_file_get_contents(file) : NULL;
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;

    if (size < sizeof(header) || memcmp(data, ELFMAG, SELFMAG) != 0) {
        return false;
    }
    memcpy(&header, data, sizeof(header));
    if (header.e_phoff > size ||
        header.e_phnum > (size - header.e_phoff) / sizeof(segment)) {
        return false;
    }
    for (size_t i = 0; i < header.e_phnum; i++) {
        memcpy(&segment, data + header.e_phoff + i * sizeof(segment),
               sizeof(segment));
        if (segment.p_type == PT_INTERP) {
            return false;
        }
    }
    return has_qemus_banner(data, size);
}

/* The loader ignores LD_PRELOAD in a program that gains a privilege. */
static const char *privilege_of(const char *path, const struct stat *file)
{
    struct statvfs system;

    if (!statvfs(path, &system) && system.f_flag & ST_NOSUID) {
        return NULL;
    }
    if (getuid() && getxattr(path, "security.capability", NULL, 0) > 0) {
        return "has file capabilities";
    }
    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) {
        return NULL;
    }
    if (file->st_mode & S_ISUID && file->st_uid != getuid()) {
        return "is set-user-ID";
    }
    if (file->st_mode & S_ISGID && file->st_gid != getgid()) {
        return "is set-group-ID";
    }
    return NULL;
}

char *vhp_program_objection(const char *path)
{
    const char *trait;
    struct stat file;

    if (!path || stat(path, &file) || !S_ISREG(file.st_mode)) {
        return NULL;
    }
    trait = privilege_of(path, &file);
    if (!trait && is_static_qemu(path)) {
        trait = "is statically linked";
    }
    return trait ?
               g_strdup_printf("%s %s, so no library can be preloaded into it",
                               path, trait) :
               NULL;
}
