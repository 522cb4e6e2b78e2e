/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "exec-calls.h"

#include <stdio.h>
#include <unistd.h>

#include <glib.h>

#include "environment.h"
#include "interpose.h"
#include "program.h"

/* Not its children: a script may well run a privileged helper. */
static pid_t wrapper;

static void check_program(const char *name, bool search, char *const envp[])
{
    VHP_KEEP_ERRNO();
    g_autofree char *path = NULL;
    g_autofree char *objection = NULL;

    if (wrapper != getpid()) {
        return;
    }
    path = search ? g_find_program_in_path(name) : g_strdup(name);
    objection =
        g_environ_getenv((char **)envp, VHP_OPTIONS_VARIABLE) ?
            vhp_program_objection(path) :
            g_strdup_printf("%s is started with a cleared environment", name);
    if (objection) {
        fprintf(stderr, "virtio-hugepage-run: standing down: %s\n", objection);
    }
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

void vhp_watch_exec(void)
{
    wrapper = getpid();
}

VHP_EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
    check_program(path, false, envp);
    return next_execve()(path, argv, envp);
}

VHP_EXPORT int execv(const char *path, char *const argv[])
{
    return execve(path, argv, environ);
}

VHP_EXPORT int execvp(const char *file, char *const argv[])
{
    check_program(file, true, environ);
    return next_execvp()(file, argv);
}
