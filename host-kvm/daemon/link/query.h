/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Questions to a device, which takes one at a time. */
#ifndef VHP_QUERY_H
#define VHP_QUERY_H

#include "core/vm.h"

typedef struct VhpQuery VhpQuery;

/* Gets the @answer, or else the reason why there is none. */
typedef void VhpAnswerFunc(void *opaque, const VhpVm *vm,
                           const VhpMessage *answer, const char *failure);

/* The query lives until @func is called, or it is cancelled. */
VhpQuery *vhp_query_ask(VhpVm *vm, VhpLinkType type, uint64_t frame,
                        VhpAnswerFunc *func, void *opaque);
void vhp_query_cancel(VhpQuery *query);

/* Returns the peer's fault, or NULL. */
const char *vhp_query_answered(VhpVm *vm, const VhpMessage *message);
void vhp_query_fail_all(VhpVm *vm);

#endif
