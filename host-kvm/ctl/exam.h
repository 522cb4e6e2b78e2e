/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One run of doctor: what every check may look at, and the findings so far. */
#ifndef VHP_EXAM_H
#define VHP_EXAM_H

#include "document.h"
#include "fixes.h"

typedef struct VhpExam {
    const char *root;
    GPtrArray *vms; /* JsonObject, from the survey of processes */
    GHashTable *programs; /* the names of the other processes */
    JsonObject *status; /* the daemon's, or NULL */
    GError *daemon_error; /* why there is no status */
    bool daemon_denied; /* its socket is there, but we may not use it */

    const char *check; /* the name of the check in progress */
    JsonArray *findings;
    bool failed;
} VhpExam;

typedef enum VhpResult {
    VHP_PASS,
    VHP_WARN,
    VHP_FAIL,
    VHP_UNKNOWN,
} VhpResult;

#define VHP_NO_FIX vhp_fix(VHP_FIX_NONE)

void vhp_exam_note(VhpExam *exam, VhpResult result, VhpAdvice fix,
                   const char *format, ...) G_GNUC_PRINTF(4, 5);

/* Notes a finding about some VMs, and adds their names to it. */
void vhp_exam_note_vms(VhpExam *exam, VhpResult result, VhpAdvice fix,
                       const GPtrArray *vms, const char *format, ...)
    G_GNUC_PRINTF(5, 6);

typedef bool VhpVmFilter(const VhpExam *exam, JsonObject *vm);

/* The caller frees the array, but not the VMs in it. */
GPtrArray *vhp_exam_select(const VhpExam *exam, VhpVmFilter *filter);

/* What the daemon says of a surveyed VM, or NULL */
JsonObject *vhp_exam_status_of(const VhpExam *exam, JsonObject *vm);

/* Whether a surveyed VM's RAM is shared memory, such as a memfd */
bool vhp_vm_is_on_shmem(const VhpExam *exam, JsonObject *vm);
bool vhp_vm_is_on_hugetlbfs(JsonObject *vm);

/* The part of a surveyed VM's resident RAM that is host-huge, or -1 */
int vhp_huge_percent(JsonObject *vm);

#endif
