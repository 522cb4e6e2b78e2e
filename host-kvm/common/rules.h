/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The configuration's [vm] sections: which VMs they select, and what they set
 */
#ifndef VHP_RULES_H
#define VHP_RULES_H

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

/* For a number that nothing has set, and that has no fixed default */
#define VHP_UNSET (UINT64_MAX - 1)

typedef struct VhpVmSettings {
    uint64_t weight;
    uint64_t max_weight;
    uint64_t budget;
    uint64_t trust_guest;
    /* For a launched VM, unless they are VHP_UNSET */
    uint64_t merge;
    uint64_t page_out;
    uint64_t promote;
} VhpVmSettings;

typedef struct VhpRule {
    char *label;
    char *where; /* the file and line of its first heading */
    char *cgroup;
    char *name;
    char *uuid;
    VhpVmSettings settings;
} VhpRule;

void vhp_rule_free(void *rule);

/* Unknown texts are NULL, here and below. */
bool vhp_rule_selects(const VhpRule *rule, const char *cgroup, const char *name,
                      const char *uuid);

/* Applies the matching rules in order. */
VhpVmSettings vhp_rules_apply(const GPtrArray *rules, const char *cgroup,
                              const char *name, const char *uuid);

/* Adds a line to @warnings for each part of it that will not do as meant. */
void vhp_rule_review(const VhpRule *rule, GPtrArray *warnings);

#endif
