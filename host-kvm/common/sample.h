/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One sample of heat: what the daemon asks virtio-hugepage-observer, and its
 * answer. Each message is a 32-bit length and a GVariant, in the host's byte
 * order. docs/reference/link-protocol.md has the format. All of these block.
 */
#ifndef VHP_SAMPLE_H
#define VHP_SAMPLE_H

#include <sys/types.h>

#include "config.h"
#include "virtio_hugepage_link.h"

#define VHP_SAMPLE_VERSION 1

/* One process */
typedef struct VhpTarget {
    /* The question */
    pid_t pid;
    uint64_t start_time;
    GArray *windows; /* VhpLinkWindow */

    /*
     * The answer: an error, or the hits in each region (policy/share/regions.h)
     */
    char *error;
    uint32_t grain;
    GByteArray *hits;
} VhpTarget;

typedef struct VhpSample {
    /* The question */
    VhpObserve method;
    uint32_t sample_ms;
    GPtrArray *targets;

    /* The answer */
    char *error; /* for all targets */
    char *tracker; /* its name */
    uint32_t checks; /* of each region */
    uint64_t cpu_ns;
} VhpSample;

VhpSample *vhp_sample_new(VhpObserve method, uint32_t sample_ms);
void vhp_sample_free(VhpSample *sample);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(VhpSample, vhp_sample_free)

/* It takes a reference to @windows. */
VhpTarget *vhp_sample_add(VhpSample *sample, pid_t pid, uint64_t start_time,
                          GArray *windows);

/* Makes room for its hits, which start at zero. */
void vhp_target_set_grain(VhpTarget *target, uint32_t grain);

/*
 * The daemon's side. It fills in the answer, unless the observer is unusable.
 */
bool vhp_sample_ask(int fd, VhpSample *sample, GError **error);

/*
 * The observer's. At the end of the stream, the first returns NULL and no
 * error.
 */
VhpSample *vhp_sample_receive(int fd, GError **error);
bool vhp_sample_answer(int fd, const VhpSample *sample, GError **error);

#endif
