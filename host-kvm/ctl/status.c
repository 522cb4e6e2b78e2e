/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The status and top commands. */
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client.h"
#include "detail.h"
#include "output.h"
#include "steps.h"

#define MAX_NOTES 5

static void append_notes(GString *out, JsonObject *status, const char *key,
                         const char *before, const char *after)
{
    g_autoptr(GPtrArray) texts = vhp_json_texts(status, key);

    for (guint i = 0; i < MIN(texts->len, MAX_NOTES); i++) {
        g_autofree char *clean = vhp_text_clean(texts->pdata[i], SIZE_MAX);

        g_string_append_printf(out, "%s%s%s\n", before, clean, after);
    }
    if (texts->len > MAX_NOTES) {
        g_string_append_printf(out, "And %u more; --json has them all\n",
                               texts->len - MAX_NOTES);
    }
}

static void append_outdated(GString *out, JsonObject *status)
{
    g_autoptr(GPtrArray) vms = vhp_json_objects(status, "vms");
    unsigned count = 0;

    for (guint i = 0; i < vms->len; i++) {
        count += vhp_json_figure(vms->pdata[i], "outdated") == 1;
    }
    if (count) {
        g_string_append_printf(
            out, "VMs older than the daemon's %s: %u. For each, %s\n",
            vhp_shown(status, "daemon_version"), count,
            vhp_step_advice(VHP_STEP_UPGRADE_ENGINE).text);
    }
}

static void append_summary(GString *out, JsonObject *status)
{
    g_autoptr(GPtrArray) nodes = vhp_json_objects(status, "nodes");
    g_autofree char *vms = vhp_show_number(status, "connected_vms");
    g_autofree char *awaited = vhp_show_number(status, "awaited_vms");
    g_autofree char *limit = vhp_show_frames(status, "limit", "none");

    g_string_append_printf(out, "VMs: %s, limit: %s\n", vms, limit);
    for (guint i = 0; i < nodes->len; i++) {
        JsonObject *node = nodes->pdata[i];
        g_autofree char *id = vhp_show_number(node, "node");
        g_autofree char *held = vhp_show_frames(node, "held", "-");
        g_autofree char *demand = vhp_show_frames(node, "demand", "-");
        g_autofree char *spare = vhp_show_frames(node, "free", "unknown");
        bool has_level = vhp_json_text(node, "level");

        g_string_append_printf(
            out, "Node %s: %s held, %s wanted, %s free as huge pages%s%s%s\n",
            id, held, demand, spare,
            vhp_json_figure(node, "scarce") == 1 ? ", scarce" : "",
            has_level ? "; memory level " : "",
            has_level ? vhp_shown(node, "level") : "");
    }
    if (!g_str_equal(awaited, "0")) {
        g_string_append_printf(out, "Waiting for VMs to reconnect: %s\n",
                               awaited);
    }
    if (vhp_json_text(status, "reload_error")) {
        g_string_append_printf(out, "The last reload was refused: %s\n",
                               vhp_shown(status, "reload_error"));
    }
    append_notes(out, status, "config_warnings", "Warning: ", "");
    append_notes(out, status, "unmatched_sections", "[vm ", "] matches no VM");
    if (vhp_json_text(status, "observer_error")) {
        g_string_append_printf(out, "Heat is not observed: %s\n",
                               vhp_shown(status, "observer_error"));
    }
    append_outdated(out, status);
}

#define COMMON_HEADINGS                                                        \
    "VM\tSTATE\t>WEIGHT\t>ALIGNED\t>GUEST-ONLY\t>HOST-ONLY\t>HELD\t>BUDGET\t"

static void add_common_cells(VhpTable *table, JsonObject *vm, bool wide)
{
    vhp_table_add_text(table, vm, "name");
    vhp_table_add_text(table, vm, "state");
    if (wide) {
        vhp_table_add(table, vhp_show_number(vm, "weight"));
    }
    vhp_table_add(table, vhp_show_frames(vm, "aligned", "-"));
    if (wide) {
        vhp_table_add(table, vhp_show_frames(vm, "guest_only", "-"));
        vhp_table_add(table, vhp_show_frames(vm, "host_only", "-"));
    }
    vhp_table_add(table, vhp_show_frames(vm, "held", "-"));
    vhp_table_add(table, vhp_show_frames(vm, "budget", "none"));
}

static void add_size(VhpTable *table, JsonObject *vm, const char *key)
{
    vhp_table_add(table, vhp_show_bytes(vhp_json_figure(vm, key), "-"));
}

static GString *render(JsonObject *status, const VhpTable *table, guint rows)
{
    g_autofree char *text = vhp_table_render(table);
    GString *out = g_string_new(NULL);

    append_summary(out, status);
    if (rows) {
        g_string_append_printf(out, "\n%s", text);
    }
    return out;
}

bool vhp_command_status(const VhpCtl *ctl, char **args, GError **error)
{
    g_autoptr(JsonObject) status = vhp_ask(ctl, "status", args[0], error);

    if (!status || ctl->json) {
        return status && vhp_print_json(status);
    }

    g_autoptr(GPtrArray) vms = vhp_json_objects(status, "vms");
    g_autoptr(VhpTable) table =
        vhp_table_new(COMMON_HEADINGS
                      ">MERGED\t>BACKED\t>UNBACKED\tCARRIER\tVERSION\tREASON");

    for (guint i = 0; i < vms->len; i++) {
        JsonObject *vm = vms->pdata[i];

        add_common_cells(table, vm, true);
        add_size(table, vm, "merged_bytes");
        add_size(table, vm, "backed_bytes");
        add_size(table, vm, "unbacked_bytes");
        vhp_table_add_text(table, vm, "carrier");
        vhp_table_add(table, g_strdup(vhp_shown_version(vm)));
        vhp_table_add_text(table, vm, "reason");
    }

    g_autoptr(GString) text = render(status, table, vms->len);

    fputs(text->str, stdout);
    if (args[0] && vms->len) {
        putchar('\n');
        vhp_print_detail(vms->pdata[0]);
    }
    return true;
}

/* What top showed last */
typedef struct Screen {
    GHashTable *vms; /* JsonObject by identity() */
    int64_t time_us;
} Screen;

static char *identity(JsonObject *vm)
{
    return g_strdup_printf("%" G_GUINT64_FORMAT "/%s/%s",
                           vhp_json_figure(vm, "pid"), vhp_shown(vm, "uuid"),
                           vhp_shown(vm, "name"));
}

static char *show_rate(JsonObject *before, JsonObject *now, const char *key,
                       double seconds)
{
    uint64_t from = before ? vhp_json_figure(before, key) : VHP_LINK_NONE;
    uint64_t to = vhp_json_figure(now, key);

    return to == VHP_LINK_NONE || from > to ?
               g_strdup("-") :
               g_strdup_printf("%.1f", (double)(to - from) / seconds);
}

static int compare_held(const void *a, const void *b)
{
    uint64_t left = vhp_json_figure(*(JsonObject *const *)a, "held");
    uint64_t right = vhp_json_figure(*(JsonObject *const *)b, "held");

    return (left < right) - (left > right);
}

/* With fewer columns, top leaves out the weight and the misaligned memory. */
#define WIDE_SCREEN 120

static GString *render_top(JsonObject *status, Screen *screen, size_t width)
{
    g_autoptr(GPtrArray) vms = vhp_json_objects(status, "vms");
    g_autoptr(VhpTable) table = vhp_table_new(
        width < WIDE_SCREEN ?
            "VM\tSTATE\t>ALIGNED\t>HELD\t>BUDGET\t>UNBACKED\t>PROMOTE/S\t>DEMOTE/S" :
            COMMON_HEADINGS ">UNBACKED\t>PROMOTE/S\t>DEMOTE/S");
    g_autoptr(GHashTable) last = screen->vms;
    int64_t now_us = g_get_monotonic_time();
    double seconds = (double)(now_us - screen->time_us) / G_USEC_PER_SEC;

    screen->time_us = now_us;
    screen->vms = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                        (GDestroyNotify)json_object_unref);
    g_ptr_array_sort(vms, compare_held);
    for (guint i = 0; i < vms->len; i++) {
        JsonObject *vm = vms->pdata[i];
        char *key = identity(vm);
        JsonObject *before = last ? g_hash_table_lookup(last, key) : NULL;

        add_common_cells(table, vm, width >= WIDE_SCREEN);
        add_size(table, vm, "unbacked_bytes");
        vhp_table_add(table, show_rate(before, vm, "promotions", seconds));
        vhp_table_add(table, show_rate(before, vm, "demotions", seconds));
        g_hash_table_insert(screen->vms, key, json_object_ref(vm));
    }
    vhp_table_fit(table, width);
    return render(status, table, vms->len);
}

/* Returns zeros if the output is not a terminal. */
static struct winsize screen_size(void)
{
    struct winsize size;

    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 ? (struct winsize){ 0 } :
                                                         size;
}

static void draw(const char *text)
{
    struct winsize size = screen_size();

    if (size.ws_row < 2) {
        puts(text);
        return;
    }

    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    /* Home and no wrapping; then each line and the rest are cleared. */
    fputs("\033[H\033[?7l", stdout);
    for (int i = 0; lines[i] && lines[i + 1] && i < size.ws_row - 1; i++) {
        printf("\033[2K%s\n", lines[i]);
    }
    fputs("\033[J\033[?7h", stdout);
}

static void show_status(const VhpCtl *ctl, JsonObject *status, Screen *screen)
{
    if (ctl->json) {
        g_autofree char *line = vhp_json_print(status, false);

        puts(line);
    } else {
        g_autoptr(GString) text =
            render_top(status, screen, screen_size().ws_col ?: SIZE_MAX);

        draw(text->str);
    }
}

/*
 * With --json, the message goes to standard error, so that every line of output
 * is a status.
 */
static void show_absence(const VhpCtl *ctl, const GError *cause)
{
    g_autofree char *clean = vhp_text_clean(cause->message, SIZE_MAX);
    g_autofree char *text = g_strdup_printf("Trying again: %s\n", clean);

    if (ctl->json) {
        fputs(text, stderr);
    } else {
        draw(text);
    }
}

bool vhp_command_top(const VhpCtl *ctl, char **args, GError **error)
{
    Screen screen = { 0 };
    bool ok = true;

    for (int64_t shown = 0; ok && (!ctl->count || shown < ctl->count);
         shown++) {
        g_autoptr(GError) cause = NULL;

        if (shown) {
            g_usleep((gulong)(ctl->interval * G_USEC_PER_SEC));
        }

        /* A daemon that has answered once is taken to be restarting. */
        bool must_answer = !shown || shown + 1 == ctl->count;
        g_autoptr(JsonObject) status =
            vhp_ask(ctl, "status", NULL, must_answer ? error : &cause);

        if (status) {
            show_status(ctl, status, &screen);
        } else if (cause) {
            show_absence(ctl, cause);
        }
        ok = (status || cause) && fflush(stdout) == 0 && !ferror(stdout);
    }
    g_clear_pointer(&screen.vms, g_hash_table_unref);
    return ok;
}
