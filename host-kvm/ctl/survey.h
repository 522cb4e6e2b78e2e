/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What /proc says of the host's processes. Needs no daemon and no device. */
#ifndef VHP_SURVEY_H
#define VHP_SURVEY_H

#include "document.h"

/* Totals of the mappings that are guest RAM, in bytes */
typedef struct VhpRamUsage {
    uint64_t size;
    uint64_t resident;
    uint64_t huge;
    uint64_t hugetlb;
} VhpRamUsage;

VhpRamUsage vhp_survey_smaps(const char *smaps);

/*
 * Adds an object to @vms for each QEMU, and the name of every other program
 * that runs to the set @others.
 */
void vhp_survey_processes(const char *root, JsonArray *vms, GHashTable *others);

#endif
