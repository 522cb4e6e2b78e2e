/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-hugepage: all that the main loop and the worker thread share
 *
 * The worker alone has the frames, and makes every slow system call. The main
 * loop alone touches the virtqueues, the chardev and the rest of QEMU. Neither
 * holds the lock for longer than it takes to copy something.
 */
#ifndef HW_VIRTIO_HUGEPAGE_MAILBOX_H
#define HW_VIRTIO_HUGEPAGE_MAILBOX_H

#include "qemu/thread.h"
#include "layout.h"
#include "policy/virtio_hugepage_link.h"

/* How many messages may wait in one queue */
#define VHP_MAILBOX_DEPTH 32

/* The device's properties */
typedef struct VhpSettings {
    uint64_t budget; /* in bytes, or VHP_LINK_NONE */
    uint32_t rate;
    /* Unless 0, it overrides the daemon's. */
    uint32_t gain_us_per_s;
    uint16_t weight;
    int merge;
    bool promote;
} VhpSettings;

/* What the rest of QEMU is doing */
typedef struct VhpConditions {
    uint64_t kvm_huge; /* or VHP_LINK_NONE */
    bool running;
    bool incoming;
    /* RAM has a past that we did not see, so its holes may be a balloon's. */
    bool ram_has_history;
    bool dirty_logging;
    bool pinned;
    bool locked;
} VhpConditions;

/* The driver, from one reset or load to the next */
typedef struct VhpSession {
    uint64_t epoch;
    uint32_t frame_shift; /* as the driver wrote it */
    bool active;
    bool heat;
} VhpSession;

/* The daemon's last word, in host byte order */
typedef struct VhpGrant {
    VhpLinkGrant terms;
    uint64_t budgets[VHP_LINK_MAX_NODES];
} VhpGrant;

/* No limits, and the default for every tunable */
static inline void vhp_grant_init(VhpGrant *grant)
{
    grant->terms = (VhpLinkGrant){ 0 };
    for (unsigned node = 0; node < VHP_LINK_MAX_NODES; node++) {
        grant->budgets[node] = VHP_LINK_NONE;
    }
}

typedef struct VhpInputs {
    VhpSettings settings;
    VhpConditions conditions;
    VhpSession session;
    VhpGrant grant;
    uint64_t bad_buffers;
} VhpInputs;

/* In host byte order */
typedef struct VhpStatus {
    VhpLinkReport report;
    VhpLinkNodeReport nodes[VHP_LINK_MAX_NODES];
    unsigned nr_nodes;
    uint64_t budget;
    const char *merge_reason;
} VhpStatus;

typedef struct VhpMailbox {
    /* These are set before the worker starts. */
    QEMUBH *to_main; /* scheduled after each round */
    unsigned frame_shift;
    int pagemap;
    char *cannot_scan; /* the reason, if there is no pagemap */

    bool quit; /* atomic */

    QemuMutex lock; /* guards all that follows */
    QemuCond changed;

    /* For the worker */
    bool kicked;
    VhpInputs inputs;
    VhpLayout *layout;
    GQueue from_driver; /* GBytes, as in all queues */
    GQueue from_daemon;

    /* For the main loop */
    bool has_status;
    VhpStatus status;
    GSList *retired_layouts;
    GQueue to_driver;
    GQueue to_daemon;
} VhpMailbox;

static inline void vhp_queue_clear(GQueue *queue)
{
    g_queue_clear_full(queue, (GDestroyNotify)g_bytes_unref);
}

/* The thread. It runs until quit is set, then restores QEMU's own advice. */
void *vhp_worker_thread(void *mailbox);

#endif
