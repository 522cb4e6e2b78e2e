/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "admin/metrics.h"

#include "admin/figures.h"
#include "admin/status.h"
#include "lib/version.h"

#define PREFIX "virtio_hugepage_"

/* The figures of one VM, one node, or the daemon */
typedef struct Row {
    char *labels;
    uint64_t values[VHP_MAX_FIGURES];
} Row;

/* The format wants each metric's samples together: column by column. */
typedef struct Table {
    VhpFigure columns[VHP_MAX_FIGURES];
    size_t count;
    GArray *rows;
} Table;

static void add_row(Table *table, char *labels)
{
    Row row = { .labels = labels };

    for (size_t i = 0; i < table->count; i++) {
        row.values[i] = table->columns[i].value;
    }
    g_array_append_val(table->rows, row);
}

static void print_heading(GString *out, const char *name, const char *help)
{
    g_string_append_printf(
        out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help,
        name, g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void print_text(GString *out, const char *name, const char *labels,
                       const char *value)
{
    g_string_append_printf(out, PREFIX "%s%s%s%s %s\n", name,
                           *labels ? "{" : "", labels, *labels ? "}" : "",
                           value);
}

static void print_sample(GString *out, const char *name, const char *labels,
                         uint64_t value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    g_snprintf(text, sizeof(text), "%" G_GUINT64_FORMAT, value);
    print_text(out, name, labels, text);
}

static void print_real(GString *out, const char *name, const char *labels,
                       double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    print_text(out, name, labels,
               g_ascii_formatd(text, sizeof(text), "%.15g", value));
}

static char *metric_name(const char *scope, const VhpFigure *figure)
{
    static const char *const suffixes[] = {
        [VHP_UNIT_PLAIN] = "",
        [VHP_UNIT_EVENTS] = "_total",
        [VHP_UNIT_FRAMES] = "_bytes",
        [VHP_UNIT_FRAMES_TOTAL] = "_bytes_total",
        [VHP_UNIT_MS_TOTAL] = "_seconds_total",
        [VHP_UNIT_PERMILLE] = "_ratio",
    };
    /* These keys name the unit that they have in JSON. */
    const char *stem = g_str_equal(figure->key, "frames")        ? "memory" :
                       g_str_equal(figure->key, "fmfi_permille") ? "fmfi" :
                       g_str_equal(figure->key, "cpu_ms")        ? "cpu" :
                                                                   figure->key;

    return g_strconcat(scope, stem, suffixes[figure->unit], NULL);
}

/* Converts the value to Prometheus's base units. */
static void print_figure(GString *out, const char *name, const char *labels,
                         uint64_t value, VhpUnit unit)
{
    if (value > INT64_MAX) {
        return;
    }
    if (unit == VHP_UNIT_PERMILLE || unit == VHP_UNIT_MS_TOTAL) {
        print_real(out, name, labels, (double)value / 1000);
    } else if (unit == VHP_UNIT_FRAMES || unit == VHP_UNIT_FRAMES_TOTAL) {
        print_real(out, name, labels, (double)value * VHP_FRAME_BYTES);
    } else {
        print_sample(out, name, labels, value);
    }
}

/* Prints the table, and empties it. */
static void print_table(GString *out, const char *scope, Table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        const VhpFigure *column = &table->columns[i];
        g_autofree char *name = metric_name(scope, column);

        print_heading(out, name, column->help);
        for (guint j = 0; j < table->rows->len; j++) {
            const Row *row = &g_array_index(table->rows, Row, j);

            print_figure(out, name, row->labels, row->values[i], column->unit);
        }
    }
    for (guint j = 0; j < table->rows->len; j++) {
        g_free(g_array_index(table->rows, Row, j).labels);
    }
    g_array_set_size(table->rows, 0);
    table->count = 0;
}

/* @clean has no line break to escape. It may be NULL. */
static char *escape_label(const char *clean)
{
    GString *text = g_string_new(clean);

    g_string_replace(text, "\\", "\\\\", 0);
    g_string_replace(text, "\"", "\\\"", 0);
    return g_string_free(text, false);
}

static char *vm_labels(const VhpVm *vm)
{
    g_autofree char *domain = escape_label(vm->domain);

    return g_strdup_printf("domain=\"%s\",uuid=\"%s\"", domain,
                           vm->uuid ? vm->uuid : "");
}

static void print_versions(GString *out, const GPtrArray *vms)
{
    print_heading(out, "vm_info", "The VM's carrier and its engine's version.");
    for (guint i = 0; i < vms->len; i++) {
        const VhpVm *vm = vms->pdata[i];
        g_autofree char *labels = vm_labels(vm);
        g_autofree char *version = escape_label(vm->release);
        g_autofree char *all =
            g_strdup_printf("%s,carrier=\"%s\",version=\"%s\"", labels,
                            vhp_carrier_name(vm->report.carrier), version);

        print_sample(out, "vm_info", all, 1);
    }
}

static void print_vms(GString *out, const VhpOverview *overview, Table *table)
{
    print_heading(out, "vm_state", "1 for the state that the VM is in.");
    for (guint i = 0; i < overview->fleet->vms->len; i++) {
        const VhpVm *vm = overview->fleet->vms->pdata[i];
        char *labels = vm_labels(vm);
        g_autofree char *with_state = g_strdup_printf(
            "%s,state=\"%s\"", labels, vhp_state_name(vm->report.state));

        print_sample(out, "vm_state", with_state, 1);
        table->count = vhp_vm_figures(overview->fleet, vm, table->columns);
        add_row(table, labels);
    }
    print_table(out, "vm_", table);
}

static void print_health(GString *out, const VhpOverview *overview)
{
    print_heading(out, "build_info", "The daemon's version.");
    print_sample(out, "build_info", "version=\"" VHP_VERSION "\"", 1);
    print_heading(out, "reload_failed", "1 if the last reload was refused.");
    print_sample(out, "reload_failed", "", overview->reload_error != NULL);
    print_heading(out, "observer_failed", "1 if heat cannot be observed.");
    print_sample(out, "observer_failed", "",
                 vhp_observer_error(overview->observer) != NULL);
    print_heading(out, "round_cpu_seconds_total", "CPU time spent in rounds.");
    print_real(out, "round_cpu_seconds_total", "",
               (double)overview->rounds->cpu_ns / 1e9);
    print_heading(out, "config_warnings", "Warnings about the configuration.");
    print_sample(out, "config_warnings", "",
                 overview->fleet->config->warnings->len);
}

GString *vhp_metrics_print(VhpOverview *overview)
{
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(Row));
    Table table = { .rows = rows };
    GString *out = g_string_new(NULL);
    uint64_t shown = vhp_survey_nodes(overview);

    print_health(out, overview);
    table.count = vhp_daemon_figures(overview, table.columns);
    add_row(&table, g_strdup(""));
    print_table(out, "", &table);

    for (uint32_t node = 0; node < VHP_LINK_MAX_NODES; node++) {
        if (shown & VHP_NODE_BIT(node)) {
            table.count = vhp_node_figures(overview, node, table.columns);
            add_row(&table, g_strdup_printf("node=\"%u\"", node));
        }
    }
    print_table(out, "node_", &table);
    print_versions(out, overview->fleet->vms);
    print_vms(out, overview, &table);
    return out;
}
