/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage-run: becomes QEMU, with our library preloaded. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "environment.h"
#include "lib/version.h"
#include "links.h"
#include "options.h"
#include "program.h"

#define NAME VHP_LAUNCHER_NAME
/* The exit statuses of env(1), which differ from any of QEMU's */
#define EXIT_USAGE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* In a build tree it lies beside the program. */
static char *find_library(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ?: "/");
    g_autofree char *beside = g_build_filename(folder, VHP_LIBRARY_NAME, NULL);

    return g_file_test(beside, G_FILE_TEST_EXISTS) ?
               g_steal_pointer(&beside) :
               g_strdup(VHP_LIBRARY_DIR "/" VHP_LIBRARY_NAME);
}

/* Returns whether QEMU may start. */
static bool prepare_environment(const VhpRunOptions *options,
                                const char *program)
{
    g_autofree char *library = find_library();
    g_autofree char *text = vhp_run_options_to_text(options);
    g_autofree char *path = g_find_program_in_path(program);
    g_autofree char *objection =
        access(library, R_OK) || strpbrk(library, ": ") ?
            g_strdup_printf(
                "%s is unreadable, or has a space or a colon in its path",
                library) :
            vhp_program_objection(path);

    if (!objection) {
        vhp_environment_add(library, text);
        return true;
    }
    return vhp_go_on_without_library(objection, options);
}

static int run(const VhpRunOptions *options, const char *program, char **argv)
{
    int failure;

    if (!prepare_environment(options, program)) {
        return EXIT_CANNOT_RUN;
    }
    execvp(program, argv);

    failure = errno;
    fprintf(stderr, NAME ": cannot run %s: %s\n", program, g_strerror(failure));
    return failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static bool is_the_launcher(const char *path)
{
    struct stat self, file;

    return !stat("/proc/self/exe", &self) && !stat(path, &file) &&
           self.st_dev == file.st_dev && self.st_ino == file.st_ino;
}

/*
 * A link with a name of its own acts like a link to QEMU: the process gets that
 * name. QEMU prefers KVM if it is called kvm, and Proxmox finds its VMs so.
 */
static int run_by_link(char *qemu, char **argv)
{
    g_autofree char *named = vhp_qemu_named_by(argv[0]);
    g_auto(VhpRunOptions) options = { 0 };

    if (is_the_launcher(qemu)) {
        fprintf(stderr, NAME ": cannot run %s: it leads back to the launcher\n",
                qemu);
        return EXIT_CANNOT_RUN;
    }
    /* An outer launcher may have been given options. */
    if (!vhp_run_options_from_text(
            &options, g_getenv(VHP_OPTIONS_VARIABLE) ?: NAME, NULL)) {
        fputs(NAME ": " VHP_OPTIONS_VARIABLE " is not valid\n", stderr);
        return EXIT_USAGE;
    }
    if (named) {
        argv[0] = qemu;
    } else if (!options.process_name) {
        options.process_name = g_path_get_basename(argv[0]);
    }
    return run(&options, qemu, argv);
}

static int run_by_options(int argc, char **argv)
{
    g_auto(VhpRunOptions) options = { 0 };
    g_autoptr(GError) error = NULL;

    if (!vhp_run_options_parse(&options, &argc, &argv, &error)) {
        fprintf(stderr, NAME ": %s\n", error->message);
        return EXIT_USAGE;
    }
    if (options.version) {
        puts(NAME " " VHP_VERSION);
        return 0;
    }
    argv += 1 + !g_strcmp0(argv[1], "--");
    if (!argv[0]) {
        fputs(NAME ": name the QEMU to run; --help has the options\n", stderr);
        return EXIT_USAGE;
    }
    return run(&options, argv[0], argv);
}

int main(int argc, char **argv)
{
    /* Unlike argv[0], it has the folder even after a search of PATH. */
    const char *path = GSIZE_TO_POINTER(getauxval(AT_EXECFN));
    g_autofree char *qemu = vhp_qemu_behind(path) ?: vhp_qemu_named_by(argv[0]);

    return qemu ? run_by_link(qemu, argv) : run_by_options(argc, argv);
}
