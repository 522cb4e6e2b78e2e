/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Asks the driver, and acts on processes. Errors are negative errno values. */
#ifndef AGENT_DRIVER_H
#define AGENT_DRIVER_H

#include "policy/tracker.h"

#define DRIVER_PATH "/dev/" VH_AGENT_DEVICE

/* -EPROTO means that the driver speaks another version. */
int driver_read_state(struct vh_agent_state *state);
const char *driver_error_text(int error);

int driver_update_tracker(VhpTracker *tracker, uint64_t *sequence);
int driver_inspect(VhpRange *range);
int driver_describe(uint32_t pid, struct vh_agent_process *process);
int driver_prefault(const struct vh_agent_process *process,
                    VhpAddressSpan piece);
int driver_advise(struct vh_agent_advice advice);
int driver_request_survey(uint32_t interval_ms);

/* @pidfd must have been opened before the range was last inspected. */
int range_collapse(int pidfd, const VhpRange *range);
int range_split(int pidfd, const VhpRange *range);
int process_open(uint32_t pid);

#endif
