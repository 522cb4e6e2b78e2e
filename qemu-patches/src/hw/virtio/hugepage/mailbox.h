/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-hugepage: all that the main loop and the worker thread share
 *
 * The worker alone runs the engine, and makes every slow system call. The main
 * loop alone touches the virtqueues, the chardev and the rest of QEMU. Neither
 * holds the lock for longer than it takes to copy something.
 */
#ifndef HW_VIRTIO_HUGEPAGE_MAILBOX_H
#define HW_VIRTIO_HUGEPAGE_MAILBOX_H

#include "qemu/thread.h"
#include "compat.h"
#include "engine/engine.h"

/* How many messages may wait in one queue */
#define VHP_MAILBOX_DEPTH 32

typedef struct VhpMailbox {
    /* These are set before the worker starts. */
    QEMUBH *to_main; /* scheduled after each round */
    VhpKernel *kernel;

    bool quit; /* atomic */

    QemuMutex lock; /* guards all that follows */
    QemuCond changed;

    /* For the worker */
    bool kicked;
    VhpInputs inputs;
    VhpLayout *layout;
    GQueue from_driver; /* GBytes, as in all queues */
    GQueue from_daemon;
    VhpDiscards discards;

    /* For the main loop */
    bool has_status;
    VhpStatus status;
    GSList *retired_layouts;
    GQueue to_driver;
    GQueue to_daemon;
} VhpMailbox;

#endif
