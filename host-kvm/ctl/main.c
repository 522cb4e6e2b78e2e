/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hugepagectl: shows and steers how VMs use the host's huge pages. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config.h"
#include "lib/version.h"
#include "output.h"

#define EXIT_USAGE 2

typedef struct Command {
    const char *name;
    const char *arguments;
    int min_args;
    int max_args;
    VhpCommandFunc *run;
    const char *summary;
} Command;

static const Command commands[] = {
    { "status", "[VM]", 0, 1, vhp_command_status,
      "Show all VMs, or one in detail" },
    { "top", "", 0, 0, vhp_command_top, "Keep showing them, with rates" },
    { "map", "VM", 1, 1, vhp_command_map, "Draw a VM's frames" },
    { "explain", "VM [FRAME]", 1, 2, vhp_command_explain,
      "Say why a VM or a frame is not huge" },
    { "set", "VM KEY=VALUE...", 2, 5, vhp_command_set,
      "Change a VM's weight, budget, merge, page-out or promote" },
    { "doctor", "", 0, 0, vhp_command_doctor,
      "Check the host; needs no daemon" },
    { "metrics", "", 0, 0, vhp_command_metrics, "Print Prometheus metrics" },
    { "check-config", "[FILE]", 0, 1, vhp_command_check_config,
      "Check a configuration, and print it" },
    { 0 },
};

static VhpCtl ctl = { .interval = 1 };
static gboolean show_version;
static char **words;

static const GOptionEntry entries[] = {
    { "runtime-dir", 0, 0, G_OPTION_ARG_FILENAME, &ctl.runtime_dir,
      "Where the daemon's sockets are (" VHP_DEFAULT_RUNTIME_DIR ")", "DIR" },
    { "json", 0, 0, G_OPTION_ARG_NONE, &ctl.json, "Print JSON", NULL },
    { "svg", 0, 0, G_OPTION_ARG_NONE, &ctl.svg, "map: print SVG", NULL },
    { "heat", 0, 0, G_OPTION_ARG_NONE, &ctl.heat, "map: show heat", NULL },
    { "interval", 0, 0, G_OPTION_ARG_DOUBLE, &ctl.interval,
      "top: the time between updates (1)", "SECONDS" },
    { "count", 0, 0, G_OPTION_ARG_INT, &ctl.count, "top: stop after N updates",
      "N" },
    { "root", 0, 0, G_OPTION_ARG_FILENAME, &ctl.root,
      "doctor: find /proc, /sys and /dev below DIR", "DIR" },
    { "version", 0, 0, G_OPTION_ARG_NONE, &show_version, "Show the version",
      NULL },
    { G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &words, NULL,
      NULL },
    { 0 },
};

static bool parse_options(int argc, char **argv, GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new("COMMAND");
    g_autoptr(GString) summary = g_string_new("Commands:");

    for (const Command *command = commands; command->name; command++) {
        g_string_append_printf(summary, "\n  %s %-*s  %s", command->name,
                               30 - (int)strlen(command->name),
                               command->arguments, command->summary);
    }
    g_option_context_set_summary(context, summary->str);
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, error)) {
        return false;
    }
    if (!(ctl.interval >= 0.1 && ctl.interval <= 3600) || ctl.count < 0) {
        return vhp_fail(error, "--interval must be from 0.1 to 3600, and "
                               "--count not negative");
    }
    ctl.runtime_dir =
        ctl.runtime_dir ? ctl.runtime_dir : VHP_DEFAULT_RUNTIME_DIR;
    ctl.root = ctl.root ? ctl.root : "/";
    ctl.colour = isatty(STDOUT_FILENO) && !g_getenv("NO_COLOR") &&
                 g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    return true;
}

static const Command *choose_command(GError **error)
{
    const Command *command = commands;
    int count = words ? (int)g_strv_length(words) - 1 : 0;

    while (words && command->name && !g_str_equal(command->name, words[0])) {
        command++;
    }
    if (!command->name) {
        g_set_error(error, VHP_ERROR, 0, "unknown command '%s'; see --help",
                    words[0]);
    } else if (count < command->min_args || count > command->max_args) {
        g_set_error(error, VHP_ERROR, 0, "usage: hugepagectl %s %s",
                    command->name, command->arguments);
    } else if (ctl.svg && (ctl.json || command->run != vhp_command_map)) {
        g_set_error(error, VHP_ERROR, 0, "--svg goes with map, without --json");
    } else if (ctl.heat && command->run != vhp_command_map) {
        g_set_error(error, VHP_ERROR, 0, "--heat goes with map");
    } else {
        return command;
    }
    return NULL;
}

static int fail(const GError *error, int status)
{
    g_autofree char *message = vhp_text_clean(error->message, SIZE_MAX);

    fprintf(stderr, "hugepagectl: %s\n", message);
    if (ctl.json) {
        g_autoptr(JsonObject) document = vhp_document_new();

        vhp_json_set_text(document, "error", message);
        vhp_print_json(document);
    }
    return status;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    char *none[] = { NULL };

    if (!parse_options(argc, argv, &error)) {
        return fail(error, EXIT_USAGE);
    }
    if (show_version) {
        puts("hugepagectl " VHP_VERSION);
        return EXIT_SUCCESS;
    }

    const Command *command = choose_command(&error);

    if (!command) {
        return fail(error, EXIT_USAGE);
    }

    bool ok = command->run(&ctl, words ? words + 1 : none, &error);

    if (!error && (fflush(stdout) != 0 || ferror(stdout))) {
        g_set_error(&error, VHP_ERROR, 0, "cannot write the output: %s",
                    g_strerror(errno));
    }
    if (error) {
        return fail(error, EXIT_FAILURE);
    }
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
