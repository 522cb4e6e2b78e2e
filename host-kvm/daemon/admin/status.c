/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "admin/status.h"

#include "admin/advice.h"
#include "admin/figures.h"
#include "lib/version.h"
#include "lib/obstacle.h"

/* A newer device may send values that we have no name for. */
#define NAME(names, value)                                                     \
    ((value) < G_N_ELEMENTS(names) ? (names)[value] : "unknown")

static const char *const states[] = { "settled",   "promoting", "capped",
                                      "starved",   "paused",    "disabled",
                                      "pinned",    "static",    "unsupported",
                                      "no-driver", "limited" };
static const char *const carriers[] = { "device", "launcher", "attach" };
static const char *const sources[] = { "vm", "config", "override", "share" };
static const char *const levels[] = { NULL, "ample", "saving", "short" };
static const char *const merges[] = { "cold", "all", "off" };
static const char *const page_outs[] = { "short", "always", "off" };
static const char *const heat_sources[] = { "none", "guest", "host" };
static const char *const host_states[] = { "unbacked", "base", "huge" };
static const char *const guest_states[] = { "base", "free", "booked", "huge" };
static const char *const verdicts[] = {
    "no-frame",  "huge",        "promote",     "unwanted",
    "sparse",    "swapped",     "mergeable",   "too-costly",
    "no-credit", "over-budget", "backing-off", "inhibited",
    "unmanaged", "discarded",   "no-memory",   "unknown-history"
};

const char *vhp_state_name(unsigned state)
{
    return NAME(states, state);
}

const char *vhp_carrier_name(unsigned carrier)
{
    return NAME(carriers, carrier);
}

const char *vhp_source_name(VhpSource source)
{
    return sources[source];
}

static void set_figures(JsonObject *object, const VhpFigure *figures,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        vhp_json_set_figure(object, figures[i].key, figures[i].value);
    }
}

/* Call it after set_figures(). */
static void name_level(JsonObject *object)
{
    uint64_t level = vhp_json_figure(object, "memory_level");

    vhp_json_set_text(object, "level",
                      level == VHP_LINK_NONE ? NULL : levels[level]);
}

static void describe_vm_node(JsonObject *object, const VhpVmNode *node)
{
    vhp_json_set_figure(object, "node", node->report.node);
    vhp_json_set_figure(object, "held", node->report.held);
    vhp_json_set_figure(object, "demand", node->report.demand);
    vhp_json_set_figure(object, "active", node->report.active);
    vhp_json_set_figure(object, "budget", node->budget);
    json_object_set_boolean_member(object, "starved",
                                   node->report.flags & VHP_NODE_F_STARVED);
}

static void describe_obstacle(JsonObject *object, unsigned obstacle)
{
    VhpObstacleWords words = vhp_obstacle_words(obstacle);

    vhp_json_set_text(object, "obstacle", words.name);
    vhp_json_set_text(object, "reason", words.reason);
    vhp_json_set_text(object, "fix", words.fix);
}

static void describe_obstacles(JsonArray *array, const VhpLinkReport *report)
{
    for (unsigned i = VHP_OBSTACLE_NONE + 1; i < VHP_LINK_MAX_OBSTACLES; i++) {
        if (report->unmanaged[i]) {
            JsonObject *object = vhp_json_append(array);

            describe_obstacle(object, i);
            vhp_json_set_figure(object, "frames", report->unmanaged[i]);
        }
    }
}

static void describe_flags(JsonObject *object, const VhpLinkReport *report)
{
    static const struct {
        const char *key;
        uint32_t flag;
    } flags[] = {
        { "driver", VHP_REPORT_F_DRIVER },
        { "promote", VHP_REPORT_F_PROMOTE },
        { "irrevocable", VHP_REPORT_F_IRREVOCABLE },
        { "ksm_off", VHP_REPORT_F_KSM_OFF },
        { "ksm_stopped", VHP_REPORT_F_KSM_STOPPED },
        { "cgroup_tight", VHP_REPORT_F_CGROUP_TIGHT },
        { "limits_hidden", VHP_REPORT_F_LIMITS_HIDDEN },
        { "thp_disabled", VHP_REPORT_F_THP_DISABLED },
        { "port", VHP_REPORT_F_PORT },
        { "heat_unneeded", VHP_REPORT_F_NO_HEAT },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
        json_object_set_boolean_member(object, flags[i].key,
                                       report->flags & flags[i].flag);
    }
}

static JsonObject *describe_vm(const VhpFleet *fleet, const VhpVm *vm)
{
    const VhpLinkReport *report = &vm->report;
    g_autofree char *reason =
        vhp_text_clean(report->reason, sizeof(report->reason));
    g_autofree char *merge_reason =
        vhp_text_clean(report->merge_reason, sizeof(report->merge_reason));
    JsonObject *object = json_object_new();
    VhpFigure figures[VHP_MAX_FIGURES];

    vhp_json_set_text(object, "name", vm->domain);
    vhp_json_set_text(object, "uuid", vm->uuid);
    vhp_json_set_figure(object, "pid",
                        vm->peer.pid ? (uint64_t)vm->peer.pid : VHP_LINK_NONE);
    vhp_json_set_text(object, "cgroup", vm->cgroup);
    vhp_json_set_text(object, "carrier", vhp_carrier_name(report->carrier));
    vhp_json_set_text(object, "engine_version", vm->release);
    vhp_json_set_text(object, "state", vhp_state_name(report->state));
    vhp_json_set_text(object, "reason", reason);
    vhp_json_set_text(object, "merge", NAME(merges, report->merge));
    vhp_json_set_text(object, "merge_reason", merge_reason);
    vhp_json_set_text(object, "page_out",
                      vm->release ? NAME(page_outs, report->page_out) : NULL);
    vhp_json_set_text(object, "heat_source",
                      NAME(heat_sources, report->heat_source));
    describe_flags(object, report);
    set_figures(object, figures, vhp_vm_figures(fleet, vm, figures));
    name_level(object);
    vhp_json_set_text(object, "weight_source",
                      vhp_source_name(vhp_vm_weight_source(vm)));
    vhp_json_set_text(object, "budget_source",
                      vhp_vm_budget(vm) == VHP_LINK_NONE ?
                          NULL :
                          vhp_source_name(vhp_vm_budget_source(vm)));
    describe_obstacles(vhp_json_add_array(object, "obstacles"), report);

    JsonArray *nodes = vhp_json_add_array(object, "nodes");

    for (guint i = 0; i < vm->nodes->len; i++) {
        describe_vm_node(vhp_json_append(nodes), VHP_VM_NODE(vm, i));
    }
    return object;
}

static void describe_config(JsonObject *document, const VhpFleet *fleet)
{
    const VhpConfig *config = fleet->config;
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) unmatched = g_ptr_array_new();

    for (guint i = 0; i < config->warnings->len; i++) {
        g_ptr_array_add(warnings, g_strdup(config->warnings->pdata[i]));
    }
    for (guint i = 0; i < config->rules->len; i++) {
        const VhpRule *rule = config->rules->pdata[i];

        if (!vhp_fleet_has_match(fleet, rule, false)) {
            g_ptr_array_add(unmatched, rule->label);
        } else if ((rule->settings.merge != VHP_UNSET ||
                    rule->settings.page_out != VHP_UNSET ||
                    rule->settings.promote != VHP_UNSET) &&
                   !vhp_fleet_has_match(fleet, rule, true)) {
            g_ptr_array_add(
                warnings,
                g_strdup_printf(
                    "[vm %s] sets page-out, merge or promote, but "
                    "its VMs have the device, whose properties decide",
                    rule->label));
        }
    }
    vhp_json_set_texts(document, "config_warnings", warnings);
    vhp_json_set_texts(document, "unmatched_sections", unmatched);
}

static JsonObject *describe_daemon(VhpOverview *overview,
                                   const VhpAdviser *adviser)
{
    JsonObject *document = vhp_document_new();
    uint64_t shown = vhp_survey_nodes(overview);
    VhpFigure figures[VHP_MAX_FIGURES];

    vhp_json_set_text(document, "daemon_version", VHP_VERSION);
    vhp_json_set_figure(document, "frame_bytes", VHP_FRAME_BYTES);
    set_figures(document, figures, vhp_daemon_figures(overview, figures));
    vhp_json_set_text(document, "reload_error", overview->reload_error);
    describe_config(document, overview->fleet);
    vhp_json_set_text(document, "observer",
                      vhp_observer_name(overview->observer));
    vhp_json_set_text(document, "observer_error",
                      vhp_observer_error(overview->observer));
    vhp_advise_on_observer(adviser, document);

    JsonArray *nodes = vhp_json_add_array(document, "nodes");

    for (uint32_t node = 0; node < VHP_LINK_MAX_NODES; node++) {
        if (shown & VHP_NODE_BIT(node)) {
            JsonObject *object = vhp_json_append(nodes);

            vhp_json_set_figure(object, "node", node);
            set_figures(object, figures,
                        vhp_node_figures(overview, node, figures));
            name_level(object);
        }
    }
    return document;
}

static void append_json(GString *out, JsonObject *owned)
{
    g_autofree char *text = vhp_json_print(owned, false);

    g_string_append(out, text);
    json_object_unref(owned);
}

GString *vhp_status_print(VhpOverview *overview, const VhpVm *only)
{
    VhpAdviser adviser = vhp_adviser(overview);
    GString *out = g_string_new(NULL);
    const char *separator = "";

    /*
     * One tree of all VMs would take more memory than the rest of the daemon.
     */
    append_json(out, describe_daemon(overview, &adviser));
    g_string_truncate(out, out->len - 1);
    g_string_append(out, ",\"vms\":[");
    for (guint i = 0; i < overview->fleet->vms->len; i++) {
        const VhpVm *vm = overview->fleet->vms->pdata[i];

        if (!only || only == vm) {
            JsonObject *object = describe_vm(overview->fleet, vm);

            vhp_advise_on_vm(&adviser, vm, object);
            g_string_append(out, separator);
            append_json(out, object);
            separator = ",";
        }
    }
    return g_string_append(out, "]}");
}

static void describe_run(JsonObject *object, const VhpLinkRun *run)
{
    vhp_json_set_figure(object, "first", run->first);
    vhp_json_set_figure(object, "count", run->count);
    vhp_json_set_text(object, "host", NAME(host_states, run->host));
    vhp_json_set_text(object, "guest", NAME(guest_states, run->guest));
    vhp_json_set_figure(object, "heat", run->heat ? run->heat : VHP_LINK_NONE);
    json_object_set_boolean_member(object, "mergeable",
                                   run->flags & VHP_RUN_F_MERGEABLE);
    json_object_set_boolean_member(object, "static",
                                   run->flags & VHP_RUN_F_STATIC);
}

static void describe_map(JsonObject *document, const VhpMessage *answer)
{
    JsonArray *runs = vhp_json_add_array(document, "runs");
    VhpLinkQuery rest;

    vhp_message_fixed(answer, &rest);
    vhp_json_set_figure(document, "next", rest.frame);
    for (size_t i = 0; i < answer->header.nr_items; i++) {
        VhpLinkRun run;

        vhp_message_item(answer, i, &run);
        describe_run(vhp_json_append(runs), &run);
    }
}

static void describe_explanation(JsonObject *document, const VhpMessage *answer)
{
    VhpLinkExplanation why;

    vhp_message_fixed(answer, &why);
    vhp_json_set_text(document, "verdict", NAME(verdicts, why.verdict));
    if (why.obstacle) {
        describe_obstacle(document, why.obstacle);
    }
    /* The device keeps no record of a frame that is in no window. */
    if (why.verdict == VHP_VERDICT_NO_FRAME ||
        (why.obstacle && !why.frame.count)) {
        json_object_set_null_member(document, "frame");
        return;
    }

    JsonObject *frame = json_object_new();

    describe_run(frame, &why.frame);
    vhp_json_set_figure(frame, "node", why.node);
    vhp_json_set_figure(frame, "mapped_percent", why.mapped_percent);
    vhp_json_set_figure(frame, "worth", why.worth);
    vhp_json_set_figure(frame, "gain_us_per_second", why.gain_us_per_s);
    vhp_json_set_figure(frame, "horizon_seconds", why.horizon_seconds);
    vhp_json_set_figure(frame, "benefit_ns", why.benefit_ns);
    vhp_json_set_figure(frame, "cost_ns", why.cost_ns);
    json_object_set_object_member(document, "frame", frame);
}

JsonObject *vhp_status_answer(const VhpFleet *fleet, const VhpVm *vm,
                              const VhpMessage *answer)
{
    JsonObject *document = vhp_document_new();

    json_object_set_object_member(document, "vm", describe_vm(fleet, vm));
    if (answer->header.type == VHP_LINK_MAP) {
        describe_map(document, answer);
    } else {
        describe_explanation(document, answer);
    }
    return document;
}
