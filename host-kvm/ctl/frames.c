/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The map and explain commands, which the daemon passes on to a device. */
#include <stdio.h>

#include "client.h"
#include "detail.h"
#include "output.h"
#include "picture.h"

#define TEXT_CELLS (32 * VHP_PICTURE_COLUMNS)
#define SVG_CELLS (128 * VHP_PICTURE_COLUMNS)
#define MAX_MAP_PARTS 256

static JsonObject *ask_about_frame(const VhpCtl *ctl, const char *command,
                                   const char *vm, uint64_t frame,
                                   GError **error)
{
    g_autoptr(JsonObject) request = vhp_request_new(command, vm);

    if (frame != VHP_LINK_NONE) {
        vhp_json_set_figure(request, "frame", frame);
    }

    g_autoptr(JsonObject) reply = vhp_query_send(ctl, request, error);

    if (reply && !vhp_json_object(reply, "vm")) {
        g_set_error(error, VHP_ERROR, 0, "the daemon's reply names no VM");
        return NULL;
    }
    return g_steal_pointer(&reply);
}

static JsonObject *fetch_map(const VhpCtl *ctl, const char *vm, GError **error)
{
    g_autoptr(JsonObject) map = vhp_document_new();
    JsonArray *all = vhp_json_add_array(map, "runs");
    uint64_t frame = 0;

    for (int parts = 0; parts < MAX_MAP_PARTS; parts++) {
        g_autoptr(JsonObject) part =
            ask_about_frame(ctl, "map", vm, frame, error);

        if (!part) {
            return NULL;
        }

        g_autoptr(GPtrArray) runs = vhp_json_objects(part, "runs");
        uint64_t next = vhp_json_figure(part, "next");

        for (guint i = 0; i < runs->len; i++) {
            json_array_add_object_element(all, json_object_ref(runs->pdata[i]));
        }
        if (next == VHP_LINK_NONE) {
            json_object_set_object_member(
                map, "vm", json_object_ref(vhp_json_object(part, "vm")));
            return g_steal_pointer(&map);
        }
        if (next <= frame) {
            break;
        }
        frame = next;
    }
    g_set_error(error, VHP_ERROR, 0,
                "the VM's map does not end within %d answers", MAX_MAP_PARTS);
    return NULL;
}

bool vhp_command_map(const VhpCtl *ctl, char **args, GError **error)
{
    g_autoptr(JsonObject) map = fetch_map(ctl, args[0], error);

    if (!map || ctl->json) {
        return map && vhp_print_json(map);
    }

    const char *name = vhp_shown(vhp_json_object(map, "vm"), "name");
    g_autoptr(GPtrArray) runs = vhp_json_objects(map, "runs");
    VhpShadeFunc *of_pages =
        vhp_json_flag(vhp_json_object(map, "vm"), "ksm_off") ?
            vhp_shade_without_ksm :
            vhp_shade_of_pages;
    g_autoptr(VhpPicture) picture =
        vhp_picture_new(runs, ctl->svg ? SVG_CELLS : TEXT_CELLS,
                        ctl->heat ? vhp_shade_of_heat : of_pages);
    g_autofree char *text = ctl->svg ?
                                vhp_picture_svg(picture, name) :
                                vhp_picture_text(picture, name, ctl->colour);

    fputs(text, stdout);
    if (!ctl->svg) {
        putchar('\n');
        vhp_print_temperatures(vhp_json_object(map, "vm"));
    }
    return true;
}

static const char *verdict_meaning(const char *verdict)
{
    static const char *const meanings[][2] = {
        { "huge", "it is host-huge already" },
        { "promote", "it will be promoted when its turn comes" },
        { "unwanted", "it is free, or idle while huge pages are not ample" },
        { "sparse", "it has gaps, and filling them would add memory" },
        { "discarded",
          "the guest gave a part of it back, and that is never refilled" },
        { "unknown-history", "its gaps may be a balloon's from before a "
                             "migration, and no more may be filled" },
        { "no-memory", "it needs memory, and none is spare" },
        { "swapped", "it is idle or mostly in swap, and is left there" },
        { "mergeable", "it is left to KSM" },
        { "too-costly", "promoting it would cost more time than it saves" },
        { "no-credit", "the guest books frames faster than it uses them" },
        { "over-budget", "the VM has used up its budget" },
        { "backing-off",
          "the last promotion failed, and the engine is waiting" },
        { "inhibited", "the VM's state forbids promotion" },
        { "unmanaged", "it can never be promoted" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++) {
        if (g_str_equal(verdict, meanings[i][0])) {
            return meanings[i][1];
        }
    }
    return "this version has no words for the engine's verdict";
}

static char *show_milliseconds(JsonObject *frame, const char *key)
{
    uint64_t ns = vhp_json_figure(frame, key);

    return ns == VHP_LINK_NONE ? g_strdup("-") :
                                 g_strdup_printf("%.3f ms", (double)ns / 1e6);
}

static void print_frame(JsonObject *frame, const char *verdict)
{
    uint64_t first = vhp_json_figure(frame, "first");
    bool has_heat = vhp_json_figure(frame, "heat") != VHP_LINK_NONE;

    printf("Frame %" G_GUINT64_FORMAT " (0x%" G_GINT64_MODIFIER "x): %s: %s\n",
           first, first << VHP_FRAME_SHIFT, verdict, verdict_meaning(verdict));
    vhp_print_row("host", g_strdup(vhp_shown(frame, "host")), "");
    vhp_print_row("guest", g_strdup(vhp_shown(frame, "guest")), "");
    vhp_print_row("node", vhp_show_number(frame, "node"), "");
    vhp_print_row("mapped", vhp_show_number(frame, "mapped_percent"), "%");
    vhp_print_row("heat", vhp_show_number(frame, "heat"),
                  has_heat ? " of 255" : "");
    vhp_print_row("worth", vhp_show_number(frame, "worth"), " of 255");
    /* The benefit is a model's and not a measurement, so show it only as a
     * reason. */
    if (!g_str_equal(verdict, "too-costly")) {
        return;
    }
    vhp_print_row("full gain", vhp_show_number(frame, "gain_us_per_second"),
                  " us/s");
    vhp_print_row("horizon", vhp_show_number(frame, "horizon_seconds"), " s");
    vhp_print_row("benefit", show_milliseconds(frame, "benefit_ns"), "");
    vhp_print_row("cost", show_milliseconds(frame, "cost_ns"), "");
}

static bool parse_frame(const char *text, uint64_t *frame, GError **error)
{
    bool is_address = !g_ascii_strncasecmp(text, "0x", 2);

    if (!g_ascii_string_to_unsigned(text + (is_address ? 2 : 0),
                                    is_address ? 16 : 10, 0, INT64_MAX, frame,
                                    NULL)) {
        return vhp_fail(error,
                        "'%s' is neither a frame's number nor a "
                        "guest-physical address that starts with 0x",
                        text);
    }
    *frame >>= is_address ? VHP_FRAME_SHIFT : 0;
    return true;
}

bool vhp_command_explain(const VhpCtl *ctl, char **args, GError **error)
{
    uint64_t number = VHP_LINK_NONE;

    if (args[1] && !parse_frame(args[1], &number, error)) {
        return false;
    }

    g_autoptr(JsonObject) reply =
        ask_about_frame(ctl, "explain", args[0], number, error);

    if (!reply || ctl->json) {
        return reply && vhp_print_json(reply);
    }

    JsonObject *vm = vhp_json_object(reply, "vm");
    JsonObject *frame = vhp_json_object(reply, "frame");

    vhp_print_detail(vm);
    if (frame) {
        print_frame(frame, vhp_shown(reply, "verdict"));
    }
    if (vhp_json_text(reply, "obstacle")) {
        printf("That frame can never be promoted: %s.\n",
               vhp_shown(reply, "reason"));
    } else if (!frame) {
        puts(args[1] ? "That frame is not RAM." :
                       "No frame lacks a huge page.");
    }
    return true;
}
