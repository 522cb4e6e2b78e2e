/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent's commands. Each returns the exit status. */
#ifndef AGENT_COMMANDS_H
#define AGENT_COMMANDS_H

#include "state.h"

/* For bad arguments and files, after which a restart is of no use */
#define EXIT_BAD_INPUT 2

typedef struct Options {
    const char *config; /* or NULL */
    uint32_t pid;
    uint32_t samples;
    bool eager;
} Options;

int command_serve(Agent *agent, const Options *options);
/* @port_path is NULL for the usual one. */
int command_relay(const char *port_path);

/* These only watch, so they can run beside the service. */
int command_explain(Agent *agent, const Options *options);
int command_record(Agent *agent, const Options *options);

void print_profile(const VhpProfile *profile);

#endif
