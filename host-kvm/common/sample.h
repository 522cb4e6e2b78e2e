/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One sample of heat: what the daemon asks virtio-hugepage-observer, and its
 * answer. Each message is a 32-bit length and a GVariant, in the host's byte
 * order. docs/reference/observer.md has the format. All of these block.
 */
#ifndef VHP_SAMPLE_H
#define VHP_SAMPLE_H

#include <sys/types.h>

#include "config.h"
#include "heat-map.h"

#define VHP_SAMPLE_VERSION 2

/* One process */
typedef struct VhpTarget {
    pid_t pid;
    uint64_t start_time;
    GArray *looks; /* VhpLook. The answer fills in what each has found. */
    char *error; /* from the answer, in place of that */
} VhpTarget;

#define VHP_LOOK(target, index)                                                \
    (&g_array_index((target)->looks, VhpLook, index))

typedef struct VhpSample {
    /* The question */
    VhpObserve method;
    uint32_t sample_ms;
    GPtrArray *targets;

    /* The answer */
    char *error; /* for all targets */
    char *tracker; /* its name */
    uint64_t cpu_ns; /* of the observer, and of the kernel for it */
} VhpSample;

VhpSample *vhp_sample_new(VhpObserve method, uint32_t sample_ms);
void vhp_sample_free(VhpSample *sample);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(VhpSample, vhp_sample_free)

/* Adds a target that has no looks yet. */
VhpTarget *vhp_sample_add(VhpSample *sample, pid_t pid, uint64_t start_time);

/* The daemon's side. It fills in the answer, unless the observer fails. */
bool vhp_sample_ask(int fd, VhpSample *sample, GError **error);

/*
 * The observer's. At the end of the stream, the first returns NULL and no
 * error.
 */
VhpSample *vhp_sample_receive(int fd, GError **error);
bool vhp_sample_answer(int fd, const VhpSample *sample, GError **error);

#endif
