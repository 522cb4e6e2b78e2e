/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage-run: becomes QEMU, with our library preloaded. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/text.h"
#include "options.h"

#define NAME "virtio-hugepage-run"
#define LIBRARY "libvirtio-hugepage-run.so"
/* As env(1) has them, apart from any status of QEMU's own */
#define EXIT_USAGE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* In a build tree it lies beside the program. */
static char *find_library(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ?: "/");
    g_autofree char *beside = g_build_filename(folder, LIBRARY, NULL);

    return g_file_test(beside, G_FILE_TEST_EXISTS) ?
               g_steal_pointer(&beside) :
               g_strdup(VHP_LIBRARY_DIR "/" LIBRARY);
}

/* The library puts both variables back as they were. */
static void prepare_environment(const VhpRunOptions *options)
{
    g_autofree char *library = find_library();
    g_autofree char *preload =
        g_strjoin(":", library, g_getenv("LD_PRELOAD"), NULL);
    g_autofree char *text = vhp_run_options_to_text(options);

    if (access(library, R_OK) || strpbrk(library, ": ")) {
        fprintf(
            stderr,
            NAME
            ": standing down: %s is unreadable, or has a space or a colon in its path\n",
            library);
        return;
    }
    g_setenv("LD_PRELOAD", preload, true);
    g_setenv(VHP_OPTIONS_VARIABLE, text, true);
}

/*
 * libvirt passes no options of ours. So a link called NAME-QEMU stands for
 * the QEMU in the same folder. Returns that, or NULL for any other name.
 */
static char *qemu_behind(const char *link)
{
    const char *slash = strrchr(link, '/'), *name = slash ? slash + 1 : link;

    if (!g_str_has_prefix(name, NAME "-")) {
        return NULL;
    }
    return g_strdup_printf("%.*s%s", (int)(name - link), link,
                           name + strlen(NAME "-"));
}

int main(int argc, char **argv)
{
    g_autofree char *linked = qemu_behind(argv[0]);
    g_autoptr(GError) error = NULL;
    VhpRunOptions options = { 0 };
    int failure;

    if (linked) {
        argv[0] = linked;
        vhp_run_options_from_text(&options, NAME, &error);
    } else if (vhp_run_options_parse(&options, &argc, &argv, &error)) {
        argv += 1 + !g_strcmp0(argv[1], "--");
    }
    if (error || !argv[0]) {
        fprintf(stderr, NAME ": %s\n",
                error ? error->message :
                        "name the QEMU to run; --help has the options");
        g_free(options.runtime_dir);
        return EXIT_USAGE;
    }
    prepare_environment(&options);
    g_free(options.runtime_dir);
    execvp(argv[0], argv);

    failure = errno;
    fprintf(stderr, NAME ": cannot run %s: %s\n", argv[0], g_strerror(failure));
    return failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
