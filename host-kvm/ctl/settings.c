/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The set, check-config and metrics commands. */
#include <stdio.h>

#include "client.h"
#include "config.h"
#include "output.h"

bool vhp_command_set(const VhpCtl *ctl, char **args, GError **error)
{
    static const char *const keys[] = { "weight",   "budget",  "merge",
                                        "page-out", "promote", NULL };
    g_autoptr(JsonObject) request = vhp_request_new("set", args[0]);

    for (char **arg = args + 1; *arg; arg++) {
        g_autofree char *clean = vhp_text_clean(*arg, SIZE_MAX);
        g_auto(GStrv) parts = g_strsplit(clean, "=", 2);
        g_autofree char *key = g_ascii_strdown(*clean ? parts[0] : "", -1);

        if (!g_strv_contains(keys, key) || !parts[1]) {
            return vhp_fail(
                error,
                "'%s' is not weight=N, budget=SIZE, merge=MODE, page-out=WHEN or "
                "promote=on|off",
                clean);
        }
        vhp_json_set_text(request, key, g_strstrip(parts[1]));
    }

    g_autoptr(JsonObject) reply = vhp_request_send(ctl, request, error);

    if (!reply || ctl->json) {
        return reply && vhp_print_json(reply);
    }

    g_autofree char *weight = vhp_show_number(reply, "weight");
    g_autofree char *budget = vhp_show_frames(reply, "budget", "none");

    printf("%s: weight %s%s, own budget %s\n", vhp_shown(reply, "name"), weight,
           vhp_show_source(reply, "weight_source"), budget);
    return true;
}

bool vhp_command_metrics(const VhpCtl *ctl, char **args, GError **error)
{
    g_autoptr(JsonObject) reply = vhp_ask(ctl, "metrics", NULL, error);

    if (!reply || ctl->json) {
        return reply && vhp_print_json(reply);
    }
    fputs(vhp_shown(reply, "text"), stdout);
    return true;
}

bool vhp_command_check_config(const VhpCtl *ctl, char **args, GError **error)
{
    g_autoptr(VhpConfig) config = vhp_config_load(args[0], error);

    if (!config) {
        return false;
    }

    g_autofree char *text = vhp_config_dump(config);

    if (!ctl->json) {
        printf("# The configuration is valid. Files read: %u\n%s",
               config->files->len, text);
        /* Last, so that they are seen. The output stays a valid file. */
        for (guint i = 0; i < config->warnings->len; i++) {
            printf("%s# Warning: %s\n", i ? "" : "\n",
                   (char *)config->warnings->pdata[i]);
        }
        return true;
    }

    g_autoptr(JsonObject) document = vhp_document_new();
    JsonArray *files = vhp_json_add_array(document, "files");

    vhp_json_set_texts(document, "warnings", config->warnings);
    for (guint i = 0; i < config->files->len; i++) {
        g_autofree char *path =
            vhp_text_clean(config->files->pdata[i], SIZE_MAX);

        json_array_add_string_element(files, path);
    }
    vhp_json_set_text(document, "text", text);
    return vhp_print_json(document);
}
