/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage-agent: promotes and splits the guest's huge pages. */
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent.h"
#include "commands.h"
#include "files.h"

#define MAX_SAMPLES 10000

static const char usage[] =
    "usage: virtio-hugepage-agent [OPTION]... [COMMAND]\n"
    "\n"
    "Without a command, promotes and splits huge pages until it is stopped.\n"
    "\n"
    "  explain PID         show the verdict on each range of a process\n"
    "  record PID          print a profile of a process\n"
    "  check-config [FILE] check the configuration and its profiles\n"
    "  check-profile FILE  check a profile, and print it as it was read\n"
    "  relay [PORT]        link the module to a host that has the launcher\n"
    "\n"
    "  --config FILE       instead of " AGENT_CONFIG_FILE "\n"
    "  --samples N         how long explain and record watch (default 8, at\n"
    "                      about 2 s each)\n"
    "  --eager             record eager rows too\n"
    "  --verbose           log each operation, with its benefit and cost\n"
    "  --help, --version\n";

static uint32_t read_count(const char *what, const char *text, uint32_t most)
{
    uint64_t value;

    if (!vhp_text_number(text, 10, &value) || !value || value > most) {
        errx(EXIT_BAD_INPUT, "%s is '%s', not a whole number from 1 to %u",
             what, text, most);
    }
    return value;
}

static void read_options(int argc, char **argv, Agent *agent, Options *options)
{
    static const struct option known[] = {
        { "config", required_argument, NULL, 'c' },
        { "samples", required_argument, NULL, 's' },
        { "eager", no_argument, NULL, 'e' },
        { "verbose", no_argument, NULL, 'v' },
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'V' },
        { 0 },
    };
    int option;

    while ((option = getopt_long(argc, argv, "hv", known, NULL)) != -1) {
        switch (option) {
        case 'c':
            options->config = optarg;
            break;
        case 's':
            options->samples = read_count("--samples", optarg, MAX_SAMPLES);
            break;
        case 'e':
            options->eager = true;
            break;
        case 'v':
            agent->verbose = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        case 'V':
            puts("virtio-hugepage-agent " AGENT_VERSION);
            exit(EXIT_SUCCESS);
        default:
            errx(EXIT_BAD_INPUT, "see --help");
        }
    }
}

static int check_profile(const char *path)
{
    VhpProfile profile;

    if (!load_profile(&profile, path)) {
        return EXIT_BAD_INPUT;
    }
    print_profile(&profile);
    vhp_profile_clear(&profile);
    return EXIT_SUCCESS;
}

static int check_config(Agent *agent, const Options *options)
{
    for (size_t i = 0; i < agent->settings.count; i++) {
        const VhpProgram *program = &agent->settings.programs[i];

        printf("%s: weight %u, %zu profile rows\n", program->path,
               program->weight, program->profile.count);
    }
    puts("The configuration is valid.");
    return EXIT_SUCCESS;
}

static int run(Agent *agent, Options *options, int count, char **words)
{
    int (*command)(Agent *, const Options *) = command_serve;
    const char *name = count ? words[0] : "";
    VhpAgentSettings settings;

    if (count == 2 && !strcmp(name, "check-profile")) {
        return check_profile(words[1]);
    }
    if (count <= 2 && !strcmp(name, "relay")) {
        return command_relay(count == 2 ? words[1] : NULL);
    }
    if (count <= 2 && !strcmp(name, "check-config")) {
        options->config = count == 2 ? words[1] : options->config;
        command = check_config;
    } else if (count == 2 &&
               (!strcmp(name, "explain") || !strcmp(name, "record"))) {
        options->pid = read_count("the PID", words[1], INT_MAX);
        command = strcmp(name, "record") ? command_explain : command_record;
    } else if (count) {
        warnx("'%s' is no command, or has the wrong arguments; see --help",
              name);
        return EXIT_BAD_INPUT;
    }
    if (!load_settings(&settings, options->config)) {
        return EXIT_BAD_INPUT;
    }
    agent_configure(agent, &settings);
    return command(agent, options);
}

int main(int argc, char **argv)
{
    static Agent agent;
    Options options = { .samples = VHP_HISTORY_SAMPLES };
    int status;

    /* So that each message is one write, and one entry in the journal */
    setvbuf(stderr, NULL, _IOLBF, 0);
    read_options(argc, argv, &agent, &options);
    status = run(&agent, &options, argc - optind, argv + optind);
    agent_clear(&agent);
    if (fflush(stdout) || ferror(stdout)) {
        err(EXIT_FAILURE, "cannot write the output");
    }
    return status;
}
