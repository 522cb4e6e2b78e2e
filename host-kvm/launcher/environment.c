/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "environment.h"

#include <stdlib.h>
#include <string.h>

#include <glib.h>

/* The loader takes either one between two libraries. */
#define SEPARATORS ": "

void vhp_environment_add(const char *library, const char *options)
{
    g_autofree char *preload = NULL;

    /* One launcher may be wrapped in another. */
    vhp_environment_remove();
    preload = g_strjoin(":", library, getenv("LD_PRELOAD"), NULL);
    setenv("LD_PRELOAD", preload, TRUE);
    setenv(VHP_OPTIONS_VARIABLE, options, TRUE);
}

void vhp_environment_remove(void)
{
    g_autofree char *preload = g_strdup(getenv("LD_PRELOAD"));
    char *start = preload ? strstr(preload, "/" VHP_LIBRARY_NAME) : NULL;
    const char *end;

    unsetenv(VHP_OPTIONS_VARIABLE);
    if (!start) {
        return;
    }
    end = start + strcspn(start, SEPARATORS);
    while (start > preload && !strchr(SEPARATORS, start[-1])) {
        start--;
    }
    if (*end) {
        memmove(start, end + 1, strlen(end));
    } else if (start > preload) {
        start[-1] = '\0';
    } else {
        unsetenv("LD_PRELOAD");
        return;
    }
    setenv("LD_PRELOAD", preload, TRUE);
}
