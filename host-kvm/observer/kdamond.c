/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "kdamond.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "host.h"
#include "kernel-features.h"

#define KDAMONDS "sys/kernel/mm/damon/admin/kdamonds/"
#define NOTE "kdamond.v1"
/* What its pid reads before it starts, and after it ends */
#define NOT_RUNNING "-1"

/* Each file gives EBUSY while a kdamond holds the interface's lock. */
#define BUSY_TRIES 20
#define BUSY_PAUSE_US 10000

static bool write_file(int folder, const char *name, const char *value,
                       GError **error)
{
    int fd = openat(folder, name, O_WRONLY | O_TRUNC | O_CLOEXEC);
    bool ok = fd >= 0;

    for (int tries = 1; ok && write(fd, value, strlen(value)) < 0; tries++) {
        ok = errno == EBUSY && tries < BUSY_TRIES;
        if (ok) {
            g_usleep(BUSY_PAUSE_US);
        }
    }
    if (!ok) {
        g_set_error(error, VHP_ERROR, 0, "cannot write '%s' to DAMON's %s: %s",
                    value, name, g_strerror(errno));
    }
    if (fd >= 0) {
        close(fd);
    }
    return ok;
}

static bool put(const VhpKdamond *kdamond, const char *name, const char *value,
                GError **error)
{
    g_autofree char *path =
        g_build_filename(kdamond->root, KDAMONDS, name, NULL);

    return write_file(AT_FDCWD, path, value, error);
}

/* Returns NULL if there is no kdamond. */
static char *read_pid(const VhpKdamond *kdamond)
{
    for (int tries = 1;; tries++) {
        g_autoptr(GError) error = NULL;
        char *pid = vhp_procfs_read(kdamond->root, &error, KDAMONDS "0/pid");

        if (pid || error->code == G_FILE_ERROR_NOENT || tries == BUSY_TRIES) {
            return pid;
        }
        g_usleep(BUSY_PAUSE_US);
    }
}

/* A kdamond ends by itself when all of its processes have. */
static bool is_ours(const VhpKdamond *kdamond, const char *pid)
{
    g_autofree char *noted = vhp_procfs_read(kdamond->runtime_dir, NULL, NOTE);

    return noted && (!g_strcmp0(pid, noted) || !g_strcmp0(pid, NOT_RUNNING));
}

static bool note_pid(const VhpKdamond *kdamond, const char *pid, GError **error)
{
    g_autofree char *note = g_build_filename(kdamond->runtime_dir, NOTE, NULL);

    return g_file_set_contents_full(
        note, pid, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644, error);
}

static bool is_vacant(const char *root, GError **error)
{
    /* Such a module does not show in nr_kdamonds. */
    const char *holder = vhp_kernel_trackers(root).damon_holder;
    g_autofree char *count = NULL;

    if (holder) {
        return vhp_fail(error,
                        "the kernel's %s has DAMON to itself; run 'echo N > "
                        "/sys/module/%s/parameters/enabled', and boot with "
                        "%s.enabled=0",
                        holder, holder, holder);
    }
    count = vhp_procfs_read(root, error, KDAMONDS "nr_kdamonds");
    return count &&
           (g_str_equal(count, "0") ||
            vhp_fail(error, "another program is using DAMON; stop it, and "
                            "write 0 to /" KDAMONDS "nr_kdamonds"));
}

bool vhp_kdamond_available(const char *root, GError **error)
{
    g_autofree char *folder = g_build_filename(root, KDAMONDS, NULL);

    if (access(folder, F_OK) && errno == ENOENT) {
        return vhp_fail(error, VHP_NO_DAMON("CONFIG_DAMON_SYSFS"));
    }
    return is_vacant(root, error);
}

bool vhp_kdamond_take(VhpKdamond *kdamond, GError **error)
{
    g_autofree char *context =
        g_build_filename(kdamond->root, KDAMONDS "0/contexts/0", NULL);

    /* The note comes first, since we may be killed during the set-up. */
    if (!is_vacant(kdamond->root, error) ||
        !note_pid(kdamond, NOT_RUNNING, error) ||
        !put(kdamond, "nr_kdamonds", "1", error) ||
        !put(kdamond, "0/contexts/nr_contexts", "1", error)) {
        return false;
    }
    kdamond->context = open(context, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return kdamond->context >= 0 ||
           vhp_fail(error, "%s: %s", context, g_strerror(errno));
}

bool vhp_kdamond_set(const VhpKdamond *kdamond, GError **error,
                     const char *value, const char *format, ...)
{
    char name[NAME_MAX];
    va_list args;

    va_start(args, format);
    g_vsnprintf(name, sizeof(name), format, args);
    va_end(args);
    return write_file(kdamond->context, name, value, error);
}

bool vhp_kdamond_start(const VhpKdamond *kdamond, GError **error)
{
    g_autofree char *pid = NULL;

    if (!put(kdamond, "0/state", "on", error)) {
        return false;
    }
    pid = read_pid(kdamond);
    if (pid ? note_pid(kdamond, pid, error) :
              vhp_fail(error, "cannot read our kdamond's pid")) {
        return true;
    }
    put(kdamond, "0/state", "off", NULL);
    return false;
}

bool vhp_kdamond_report(const VhpKdamond *kdamond, uint64_t *cpu_ns,
                        GError **error)
{
    g_autofree char *pid = read_pid(kdamond);
    struct timespec used;
    clockid_t clock;

    if (!is_ours(kdamond, pid)) {
        return vhp_fail(error, "another program stopped our kdamond");
    }
    if (!put(kdamond, "0/state", "update_schemes_tried_regions", error)) {
        return false;
    }
    if (g_str_equal(kdamond->root, "/") &&
        !clock_getcpuclockid((pid_t)g_ascii_strtoll(pid, NULL, 10), &clock) &&
        !clock_gettime(clock, &used)) {
        *cpu_ns += used.tv_sec * UINT64_C(1000000000) + used.tv_nsec;
    }
    return true;
}

void vhp_kdamond_release(VhpKdamond *kdamond)
{
    g_autofree char *note = g_build_filename(kdamond->runtime_dir, NOTE, NULL);
    g_autofree char *pid = read_pid(kdamond);

    if (kdamond->context >= 0) {
        close(kdamond->context);
        kdamond->context = -1;
    }
    if (is_ours(kdamond, pid)) {
        /* This fails if the kdamond is not running. */
        put(kdamond, "0/state", "off", NULL);
        put(kdamond, "nr_kdamonds", "0", NULL);
    }
    unlink(note);
}
