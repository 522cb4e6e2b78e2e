/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A profile, after CBMM: what a huge page is worth in each part of a program,
 * and which parts to fault in early.
 */
#ifndef VHP_GUEST_PROFILE_H
#define VHP_GUEST_PROFILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VHP_PROFILE_MAX_ROWS 4096
#define VHP_ROW_MAX_CONDITIONS 8

typedef enum VhpPolicy {
    VHP_POLICY_HUGE,
    VHP_POLICY_EAGER,
    VHP_POLICY_COUNT,
} VhpPolicy;

typedef enum VhpSection {
    VHP_SECTION_CODE,
    VHP_SECTION_DATA,
    VHP_SECTION_HEAP,
    VHP_SECTION_MMAP,
    VHP_SECTION_COUNT,
} VhpSection;

typedef enum VhpQuantity {
    VHP_QUANTITY_SECTION_OFF,
    VHP_QUANTITY_ADDR,
    VHP_QUANTITY_LEN,
    VHP_QUANTITY_PROT,
    VHP_QUANTITY_FLAGS,
    VHP_QUANTITY_FD,
    VHP_QUANTITY_OFF,
    VHP_QUANTITY_COUNT,
} VhpQuantity;

typedef struct VhpCondition {
    VhpQuantity quantity;
    char comparison; /* '=', '<' or '>' */
    uint64_t value;
} VhpCondition;

typedef struct VhpRow {
    VhpPolicy policy;
    VhpSection section;
    uint64_t benefit; /* cycles */
    size_t count;
    VhpCondition conditions[VHP_ROW_MAX_CONDITIONS];
} VhpRow;

/* Zeroed, it is empty. */
typedef struct VhpProfile {
    VhpRow *rows;
    size_t count;
} VhpProfile;

void vhp_profile_clear(VhpProfile *profile);

/* Fails if the profile, or memory, is full. */
bool vhp_profile_add(VhpProfile *profile, const VhpRow *row);
bool vhp_profile_has(const VhpProfile *profile, VhpPolicy policy);

#endif
