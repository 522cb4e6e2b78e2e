/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepaged: shares the host's huge pages among its VMs. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include <glib-unix.h>
#include <systemd/sd-daemon.h>

#include "daemon.h"
#include "endpoint.h"
#include "io/log.h"
#include "lib/version.h"

#define EXIT_USAGE 2

static char *runtime_dir;
static char *config_path;
static char *limit;
static char *root;
static gboolean show_version;

static const GOptionEntry entries[] = {
    { "runtime-dir", 0, 0, G_OPTION_ARG_FILENAME, &runtime_dir,
      "Where the sockets go (" VHP_DEFAULT_RUNTIME_DIR ")", "DIR" },
    { "config", 0, 0, G_OPTION_ARG_FILENAME, &config_path,
      "The configuration (" VHP_CONFIG_FILE ")", "FILE" },
    { "limit", 0, 0, G_OPTION_ARG_STRING, &limit,
      "Cap the huge pages of all VMs together", "SIZE" },
    { "root", 0, 0, G_OPTION_ARG_FILENAME, &root,
      "Find the host's /proc and /sys below DIR", "DIR" },
    { "version", 0, 0, G_OPTION_ARG_NONE, &show_version, "Show the version",
      NULL },
    { 0 },
};

static bool parse_options(int argc, char **argv, VhpOptions *options,
                          GError **error)
{
    g_autoptr(GOptionContext) context =
        g_option_context_new("- share the host's huge pages among its VMs");

    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, error)) {
        return false;
    }
    if (argc > 1) {
        return vhp_fail(error, "unexpected argument '%s'", argv[1]);
    }
    *options = (VhpOptions){
        .runtime_dir = runtime_dir ? runtime_dir : VHP_DEFAULT_RUNTIME_DIR,
        .config_path = config_path,
        .root = root ? root : "/",
        .limit = VHP_UNSET,
    };
    if (limit && !vhp_parse_frames(limit, &options->limit, error)) {
        g_prefix_error(error, "--limit: ");
        return false;
    }
    return true;
}

static void prepare_process(void)
{
    struct rlimit files;

    /* Each VM takes a descriptor. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* A fixed threshold makes malloc give the buffers of replies back. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    signal(SIGPIPE, SIG_IGN);
}

static gboolean reload(void *data)
{
    VhpDaemon *const *daemon = data;
    g_autoptr(GError) error = NULL;

    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" G_GINT64_FORMAT,
               g_get_monotonic_time());
    if (vhp_daemon_reload(*daemon, &error)) {
        g_message("reloaded the configuration");
    } else {
        g_warning("keeping the old configuration: %s", error->message);
    }
    sd_notify(false, "READY=1");
    return G_SOURCE_CONTINUE;
}

static gboolean quit(void *loop)
{
    g_main_loop_quit(loop);
    return G_SOURCE_CONTINUE;
}

static gboolean feed_watchdog(void *unused)
{
    sd_notify(false, "WATCHDOG=1");
    return G_SOURCE_CONTINUE;
}

int main(int argc, char **argv)
{
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, false);
    g_autoptr(GError) error = NULL;
    VhpDaemon *daemon = NULL;
    VhpOptions options;
    uint64_t watchdog_us;

    vhp_log_init();
    if (!parse_options(argc, argv, &options, &error)) {
        g_warning("%s", error->message);
        return EXIT_USAGE;
    }
    if (show_version) {
        puts("virtio-hugepaged " VHP_VERSION);
        return EXIT_SUCCESS;
    }
    prepare_process();
    g_unix_signal_add(SIGHUP, reload, &daemon);
    g_unix_signal_add(SIGTERM, quit, loop);
    g_unix_signal_add(SIGINT, quit, loop);

    daemon = vhp_daemon_new(&options, &error);
    if (!daemon) {
        g_warning("%s", error->message);
        return EXIT_FAILURE;
    }
    if (sd_watchdog_enabled(false, &watchdog_us) > 0) {
        g_timeout_add(watchdog_us / 3000, feed_watchdog, NULL);
    }
    g_message("version " VHP_VERSION " is listening in %s",
              options.runtime_dir);
    sd_notify(false, "READY=1");
    g_main_loop_run(loop);

    sd_notify(false, "STOPPING=1");
    vhp_daemon_free(daemon);
    return EXIT_SUCCESS;
}
