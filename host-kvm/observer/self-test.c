/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "self-test.h"

#include <errno.h>
#include <linux/mman.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SAMPLE_MS 200
#define TRIES 10
#define TOUCH_PAUSE_US 10000

/* The even frames are in use. */
static const char *const faults[] = {
    "a huge page in use reads as idle",
    "an idle huge page reads as in use",
    "base pages in use read as idle",
    "idle base pages read as in use",
};
#define FRAMES G_N_ELEMENTS(faults)
#define HUGE_BYTES (2 * VHP_FRAME_BYTES)
#define BYTES (FRAMES * VHP_FRAME_BYTES)

typedef struct Specimen {
    char *frames;
    int done; /* atomic */
} Specimen;

static void *keep_using(void *data)
{
    Specimen *specimen = data;

    while (!g_atomic_int_get(&specimen->done)) {
        for (size_t at = 0; at < BYTES; at += 2 * VHP_FRAME_BYTES) {
            /*
             * This flushes the TLB. A CPU marks a page only when it has to look
             * it up.
             */
            mprotect(specimen->frames + at, VHP_FRAME_BYTES, PROT_READ);
            mprotect(specimen->frames + at, VHP_FRAME_BYTES,
                     PROT_READ | PROT_WRITE);
            memset(specimen->frames + at, 1, VHP_FRAME_BYTES);
        }
        g_usleep(TOUCH_PAUSE_US);
    }
    return NULL;
}

/* Returns false if it could not sample. *@fault is NULL if it got all right. */
static bool try_once(const VhpTrackerOps *ops, void *tracker,
                     const char *frames, const char **fault, GError **error)
{
    g_autoptr(VhpSample) sample = vhp_sample_new(VHP_OBSERVE_AUTO, SAMPLE_MS);
    VhpTarget *target = vhp_sample_add(sample, getpid(), 0);

    g_array_set_size(target->looks, FRAMES);
    for (size_t i = 0; i < FRAMES; i++) {
        VHP_LOOK(target, i)->address = (uintptr_t)frames + i * VHP_FRAME_BYTES;
    }
    if (!vhp_track(ops, tracker, "/", sample, error)) {
        return false;
    }
    *fault = NULL;
    for (size_t i = 0; i < FRAMES && !*fault; i++) {
        bool found_use = VHP_LOOK(target, i)->found & VHP_FOUND_F_USED;

        *fault = found_use == (i % 2 == 0) ? NULL : faults[i];
    }
    return !target->error || vhp_fail(error, "%s", target->error);
}

bool vhp_test_tracker(const VhpTrackerOps *ops, void *tracker, GError **error)
{
    char *room = mmap(NULL, BYTES + VHP_FRAME_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Specimen specimen = { 0 };
    const char *fault = NULL;
    GThread *user;
    bool sampled;

    if (room == MAP_FAILED) {
        return vhp_fail(error, "no memory for a test: %s", g_strerror(errno));
    }
    specimen.frames = room + -(uintptr_t)room % VHP_FRAME_BYTES;
    madvise(specimen.frames + HUGE_BYTES, BYTES - HUGE_BYTES, MADV_NOHUGEPAGE);
    memset(specimen.frames, 1, BYTES);
    /* A host that has no huge page to spare is tested on base pages alone. */
    madvise(specimen.frames, HUGE_BYTES, MADV_COLLAPSE);

    user = g_thread_new("self-test", keep_using, &specimen);
    for (int tries = 1;
         (sampled = try_once(ops, tracker, specimen.frames, &fault, error)) &&
         fault && tries < TRIES;
         tries++) {
        g_usleep(SAMPLE_MS * UINT64_C(1000));
    }
    g_atomic_int_set(&specimen.done, true);
    g_thread_join(user);
    munmap(room, BYTES + VHP_FRAME_BYTES);
    return sampled &&
           (!fault || vhp_fail(error, "%s fails its test on this kernel: %s",
                               ops->name, fault));
}
