/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "rules.h"

#include <string.h>

#include "lib/share.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

void vhp_rule_free(void *data)
{
    VhpRule *rule = data;

    g_free(rule->label);
    g_free(rule->where);
    g_free(rule->cgroup);
    g_free(rule->name);
    g_free(rule->uuid);
    g_free(rule);
}

static bool matches(const char *pattern, const char *text)
{
    return !pattern || g_pattern_match_simple(pattern, text ? text : "");
}

bool vhp_rule_selects(const VhpRule *rule, const char *cgroup, const char *name,
                      const char *uuid)
{
    return matches(rule->cgroup, cgroup) && matches(rule->name, name) &&
           matches(rule->uuid, uuid);
}

static void overlay(uint64_t *value, uint64_t with)
{
    if (with != VHP_UNSET) {
        *value = with;
    }
}

VhpVmSettings vhp_rules_apply(const GPtrArray *rules, const char *cgroup,
                              const char *name, const char *uuid)
{
    VhpVmSettings settings = { .weight = VHP_UNSET,
                               .max_weight = VHP_MAX_WEIGHT,
                               .budget = VHP_UNLIMITED,
                               .trust_guest = true,
                               .merge = VHP_UNSET,
                               .page_out = VHP_UNSET,
                               .promote = VHP_UNSET };

    for (guint i = 0; i < rules->len; i++) {
        const VhpRule *rule = rules->pdata[i];

        if (vhp_rule_selects(rule, cgroup, name, uuid)) {
            overlay(&settings.weight, rule->settings.weight);
            overlay(&settings.max_weight, rule->settings.max_weight);
            overlay(&settings.budget, rule->settings.budget);
            overlay(&settings.trust_guest, rule->settings.trust_guest);
            overlay(&settings.merge, rule->settings.merge);
            overlay(&settings.page_out, rule->settings.page_out);
            overlay(&settings.promote, rule->settings.promote);
        }
    }
    return settings;
}

/* Such a pattern is not corrected: a stored file must not gain a new effect. */
static char *doubt_about_cgroup(const char *pattern)
{
    if (g_str_has_prefix(pattern, CGROUP_MOUNT)) {
        return g_strdup_printf(
            "matches no VM: leave out the mount point, as in cgroup = %s",
            pattern + strlen(CGROUP_MOUNT));
    }
    if (!strchr("/*?", *pattern)) {
        return g_strdup_printf(
            "matches no VM: a cgroup starts with a slash, as in cgroup = /%s",
            pattern);
    }
    if (pattern[1] && g_str_has_suffix(pattern, "/")) {
        return g_strdup_printf(
            "matches no VM: for the groups below, write cgroup = %s*", pattern);
    }
    return NULL;
}

static char *doubt_about_pattern(const char *pattern)
{
    if (strpbrk(pattern, ",|{")) {
        return g_strdup_printf("takes '%s' as one pattern, not as a list: give "
                               "each VM a section, or use *",
                               pattern);
    }
    if (strpbrk(pattern, "[^$") || strstr(pattern, ".*")) {
        return g_strdup_printf(
            "takes '%s' as it stands, but for * and ?: it is no regular "
            "expression",
            pattern);
    }
    return NULL;
}

static char *doubt_about_settings(const VhpVmSettings *settings)
{
    static const VhpVmSettings none = { VHP_UNSET, VHP_UNSET, VHP_UNSET,
                                        VHP_UNSET, VHP_UNSET, VHP_UNSET,
                                        VHP_UNSET };

    if (memcmp(settings, &none, sizeof(none)) == 0) {
        return g_strdup("sets nothing");
    }
    if (settings->weight != VHP_UNSET &&
        settings->weight > settings->max_weight) {
        return g_strdup("has a weight above its max-weight, which prevails");
    }
    return NULL;
}

void vhp_rule_review(const VhpRule *rule, GPtrArray *warnings)
{
    char *doubts[] = {
        rule->cgroup ? doubt_about_cgroup(rule->cgroup) : NULL,
        rule->cgroup ? doubt_about_pattern(rule->cgroup) : NULL,
        rule->name ? doubt_about_pattern(rule->name) : NULL,
        doubt_about_settings(&rule->settings),
    };

    for (size_t i = 0; i < G_N_ELEMENTS(doubts); i++) {
        if (doubts[i]) {
            g_ptr_array_add(warnings,
                            g_strdup_printf("%s: [vm %s] %s", rule->where,
                                            rule->label, doubts[i]));
        }
        g_free(doubts[i]);
    }
}
