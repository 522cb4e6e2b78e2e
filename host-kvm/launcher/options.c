/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "options.h"

#include <stdio.h>

#include "endpoint.h"
#include "lib/share.h"

static const char *const merges[] = { "cold", "all", "off", NULL };
static const char *const page_outs[] = { "short", "always", "off", NULL };
/* As in the daemon's configuration. Each word for on has an odd index. */
static const char *const switches[] = { "off",   "on",   "no", "yes",
                                        "false", "true", NULL };

static bool parse_choice(const char *text, const char *const *words, int *index,
                         GError **error)
{
    g_autofree char *choices = g_strjoinv(", ", (char **)words);

    for (*index = 0; words[*index]; ++*index) {
        if (!g_ascii_strcasecmp(text, words[*index])) {
            return true;
        }
    }
    return vhp_fail(error, "'%s' is not one of: %s", text, choices);
}

static bool parse_budget(const char *text, uint64_t *bytes, GError **error)
{
    uint64_t frames;

    if (!vhp_parse_frames(text, &frames, error)) {
        return false;
    }
    *bytes = frames == VHP_UNLIMITED ? VHP_LINK_NONE : frames * VHP_FRAME_BYTES;
    return true;
}

static gboolean take_option(const char *name, const char *text, void *data,
                            GError **error)
{
    VhpRunOptions *options = data;
    VhpSettings *settings = &options->settings;
    uint64_t weight = settings->weight, rate = settings->rate;
    int promote = settings->promote;
    bool ok;

    if (g_str_equal(name, "--weight")) {
        ok = vhp_parse_number(text, 1, VHP_MAX_WEIGHT, &weight, error);
    } else if (g_str_equal(name, "--budget")) {
        ok = parse_budget(text, &settings->budget, error);
    } else if (g_str_equal(name, "--x-rate")) {
        ok = vhp_parse_number(text, 0, UINT32_MAX, &rate, error);
    } else if (g_str_equal(name, "--merge")) {
        ok = parse_choice(text, merges, &settings->merge, error);
    } else if (g_str_equal(name, "--page-out")) {
        ok = parse_choice(text, page_outs, &settings->page_out, error);
    } else {
        ok = parse_choice(text, switches, &promote, error);
    }
    settings->weight = weight;
    settings->rate = rate;
    settings->promote = promote % 2;
    g_prefix_error(error, "%s: ", name);
    return ok;
}

bool vhp_run_options_parse(VhpRunOptions *options, int *argc, char ***argv,
                           GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new("QEMU [ARG]...");
    GOptionGroup *group = g_option_group_new("main", "", "", options, NULL);
    g_autofree char *runtime_dir = NULL;
    const GOptionEntry entries[] = {
        { "weight", 0, 0, G_OPTION_ARG_CALLBACK, take_option,
          "Its share of scarce huge pages, 1 to 10000 (100)", "N" },
        { "budget", 0, 0, G_OPTION_ARG_CALLBACK, take_option,
          "The most memory in host huge pages (none)", "SIZE" },
        { "merge", 0, 0, G_OPTION_ARG_CALLBACK, take_option,
          "What KSM sees (cold)", "cold|all|off" },
        { "page-out", 0, 0, G_OPTION_ARG_CALLBACK, take_option,
          "When cold memory goes to swap (short)", "short|always|off" },
        { "promote", 0, 0, G_OPTION_ARG_CALLBACK, take_option,
          "Whether to make host huge pages (on)", "on|off" },
        { "runtime-dir", 0, 0, G_OPTION_ARG_FILENAME, &runtime_dir,
          "Where the daemon's sockets are (" VHP_DEFAULT_RUNTIME_DIR ")",
          "DIR" },
        { "version", 0, 0, G_OPTION_ARG_NONE, &options->version,
          "Print the version", NULL },
        /* Only the launcher gives this one, to its library. */
        { "x-process-name", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME,
          &options->process_name, NULL, NULL },
        /* For tests, as the device's property of that name */
        { "x-rate", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_CALLBACK, take_option,
          NULL, NULL },
        { 0 },
    };
    struct sockaddr_un address;

    *options = (VhpRunOptions){ .settings = { .budget = VHP_LINK_NONE,
                                              .weight = VHP_DEFAULT_WEIGHT,
                                              .promote = true } };
    g_option_group_add_entries(group, entries);
    g_option_context_set_main_group(context, group);
    g_option_context_set_summary(
        context,
        "Runs an unmodified QEMU, and keeps its VM's memory in host huge pages.");
    g_option_context_set_strict_posix(context, true);
    if (!g_option_context_parse(context, argc, argv, error)) {
        return false;
    }
    options->runtime_dir =
        g_canonicalize_filename(runtime_dir ?: VHP_DEFAULT_RUNTIME_DIR, NULL);
    return vhp_endpoint(options->runtime_dir, VHP_VM_SOCKET, &address, error);
}

void vhp_run_options_clear(VhpRunOptions *options)
{
    g_clear_pointer(&options->runtime_dir, g_free);
    g_clear_pointer(&options->process_name, g_free);
}

bool vhp_go_on_without_library(const char *objection,
                               const VhpRunOptions *options)
{
    bool go_on = options->settings.merge != VHP_MERGE_OFF;

    fprintf(stderr, "virtio-hugepage-run: %s: %s\n",
            go_on ? "standing down" : "cannot keep to --merge off", objection);
    return go_on;
}

char *vhp_run_options_to_text(const VhpRunOptions *options)
{
    const VhpSettings *settings = &options->settings;
    g_autofree char *folder = g_shell_quote(options->runtime_dir);
    g_autofree char *name = g_shell_quote(options->process_name ?: "");
    g_autofree char *budget =
        settings->budget == VHP_LINK_NONE ?
            g_strdup("none") :
            g_strdup_printf("%" G_GUINT64_FORMAT "M", settings->budget >> 20);

    return g_strdup_printf(
        "run --weight %u --budget %s --merge %s --page-out %s --promote %s "
        "--x-rate %u --runtime-dir %s%s%s",
        settings->weight, budget, merges[settings->merge],
        page_outs[settings->page_out], switches[settings->promote],
        settings->rate, folder,
        options->process_name ? " --x-process-name=" : "",
        options->process_name ? name : "");
}

bool vhp_run_options_from_text(VhpRunOptions *options, const char *text,
                               GError **error)
{
    g_autofree char **borrowed = NULL;
    g_auto(GStrv) words = NULL;
    int count;

    if (!g_shell_parse_argv(text, &count, &words, error)) {
        return false;
    }
    borrowed = g_memdup2(words, (count + 1) * sizeof(*words));
    return vhp_run_options_parse(options, &count, &borrowed, error);
}
