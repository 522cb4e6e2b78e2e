/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's configuration: one file, then FILE.d/NAME.conf in order. */
#ifndef VHP_CONFIG_H
#define VHP_CONFIG_H

#include <sys/socket.h>

#include "endpoint.h"
#include "rules.h"

#define VHP_CONFIG_VERSION 1
#define VHP_MIN_SAMPLE_MS 100

typedef enum VhpObserve {
    VHP_OBSERVE_OFF,
    VHP_OBSERVE_AUTO,
    VHP_OBSERVE_DAMON,
    VHP_OBSERVE_IDLE_PAGES,
} VhpObserve;

/* Sizes are in frames. Every number is 64 bits wide, for one parser's sake. */
typedef struct VhpConfig {
    uint64_t version;
    uint64_t lease_seconds;
    uint64_t reconnect_seconds;
    uint64_t max_vms;

    uint64_t limit;
    uint64_t tau_percent;
    uint64_t cpu_percent;

    uint64_t gain_us_per_s;
    uint64_t horizon_seconds;
    uint64_t cold_seconds;
    uint64_t max_merge_ranges;
    uint64_t max_unmerged_percent;
    uint64_t mapped_on_percent;
    uint64_t mapped_off_percent;
    uint64_t used_on_percent;
    uint64_t used_off_percent;

    uint64_t observe; /* VhpObserve */
    uint64_t sample_ms;
    uint64_t alpha_percent;

    uint64_t compact;
    uint64_t fmfi_percent;
    uint64_t compaction_batch;
    uint64_t compaction_seconds;

    char *listen;
    char *textfile;
    uint64_t textfile_seconds;

    GPtrArray *rules; /* VhpRule */
    GPtrArray *warnings; /* clean lines, about what will not do as meant */
    GPtrArray *files; /* the paths that were read */
} VhpConfig;

/* With a NULL @path it reads the default file, which need not exist. */
VhpConfig *vhp_config_load(const char *path, GError **error);
void vhp_config_free(VhpConfig *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(VhpConfig, vhp_config_free)

/* Every setting in force, as a file that would give the same */
char *vhp_config_dump(const VhpConfig *config);

/*
 * Reads a value as the [vm] section's @key, which must be a number, size or
 * word.
 */
bool vhp_parse_vm_setting(const char *key, const char *text, uint64_t *value,
                          GError **error);

/*
 * Reads "PORT" (on loopback), ":PORT" (on all), "ADDRESS:PORT" or
 * "[ADDRESS]:PORT".
 */
bool vhp_parse_address(const char *text, struct sockaddr_storage *address,
                       GError **error);

#endif
