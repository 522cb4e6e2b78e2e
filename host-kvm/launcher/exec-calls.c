/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "exec-calls.h"

#include <unistd.h>

#include <glib.h>

#include "environment.h"
#include "interpose.h"
#include "options.h"
#include "program.h"

/*
 * Only this process is followed, since a script's children may be privileged
 * helpers.
 */
static pid_t wrapper;
static VhpRunOptions wrapped;

/* Returns whether the program may run, or else sets errno. */
static bool check_program(const char *name, bool search, char *const envp[])
{
    g_autofree char *path = NULL;
    g_autofree char *objection = NULL;

    if (wrapper != getpid()) {
        return true;
    }
    path = search ? g_find_program_in_path(name) : g_strdup(name);
    objection =
        g_environ_getenv((char **)envp, VHP_OPTIONS_VARIABLE) ?
            vhp_program_objection(path) :
            g_strdup_printf("%s is started with a cleared environment", name);
    if (objection && !vhp_go_on_without_library(objection, &wrapped)) {
        errno = EPERM;
        return false;
    }
    return true;
}

/*
 * These are found when the library is loaded, because dlsym() is not safe in
 * the child of a vfork().
 */
static __typeof__(&execve) next_execve(void)
{
    return VHP_NEXT(execve);
}

static __typeof__(&execvp) next_execvp(void)
{
    return VHP_NEXT(execvp);
}

__attribute__((constructor)) static void find_exec_functions(void)
{
    next_execve();
    next_execvp();
}

void vhp_watch_exec(const char *options)
{
    vhp_run_options_from_text(&wrapped, options, NULL);
    wrapper = getpid();
}

VHP_EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
    return check_program(path, false, envp) ? next_execve()(path, argv, envp) :
                                              -1;
}

VHP_EXPORT int execv(const char *path, char *const argv[])
{
    return execve(path, argv, environ);
}

VHP_EXPORT int execvp(const char *file, char *const argv[])
{
    return check_program(file, true, environ) ? next_execvp()(file, argv) : -1;
}
