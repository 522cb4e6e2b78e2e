/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the worker thread's state, and the jobs of its round */
#ifndef HW_VIRTIO_HUGEPAGE_WORKER_H
#define HW_VIRTIO_HUGEPAGE_WORKER_H

#include "qemu/timer.h"
#include "host.h"
#include "mailbox.h"
#include "policy/plan.h"
#include "policy/state.h"
#include "ram.h"

#define VHP_MAX_ESCROW 16

/* Counts over all frames, beside those in the plan */
typedef struct VhpTally {
    uint64_t frames;
    uint64_t static_huge;
    uint64_t guest_huge;
    uint64_t aligned;
    uint64_t aligned_in_use;
    uint64_t booked;
    uint64_t mergeable;
    VhpBacking backing;
} VhpTally;

/* No other thread sees any of this, so nothing here needs a lock. */
typedef struct VhpWorker {
    VhpMailbox *mailbox;
    VhpInputs in;
    VhpRam ram;
    VhpHost host;
    int64_t host_read_at_ms;
    VhpContext context;
    VhpSituation situation;
    VhpPlan plan;
    VhpTally tally;
    VhpKvmWatch kvm_watch;

    const char *cannot_scan;
    bool must_locate;
    int64_t next_scan_ms;
    bool counts_stale; /* the plan waits for the next scan */

    /* The exchange with the driver */
    uint64_t epoch;
    bool driver_reported;
    bool owes_reset;
    bool told_promoting;
    char size_mismatch[96];

    /* Limits. They outlast a device reset. */
    VhpBucket step_bucket;
    VhpBucket unmerge_bucket;
    /* After an idle frame found no huge page. That starves nobody. */
    VhpBackoff idle_backoff;
    VhpRest round_rest;
    VhpRest scan_rest;
    /* This round's time in scans and copies, which have quotas of their own */
    int64_t paced_ns;
    uint64_t discard_count;
    uint32_t discarded_at_s;
    /* An incoming migration may have replaced our advice. */
    bool advice_lost;

    /* Vacated huge pages, kept whole until the other VM is told to take them */
    void *escrow[VHP_MAX_ESCROW];
    unsigned nr_escrow;

    uint64_t promotions;
    uint64_t promotion_failures;
    uint64_t demotions;
    uint64_t unmerges;
    uint64_t rejected_requests;
} VhpWorker;

static inline int64_t vhp_now_ms(void)
{
    return qemu_clock_get_ms(QEMU_CLOCK_REALTIME);
}

/* Costs are CPU time, so that a busy host does not make work look dear. */
static inline int64_t vhp_cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

/* Whether a job that may run until @deadline_ms has to stop */
static inline bool vhp_must_yield(const VhpWorker *w, int64_t deadline_ms)
{
    return qatomic_read(&w->mailbox->quit) || vhp_now_ms() >= deadline_ms;
}

/* survey.c: what is there */
void vhp_scan(VhpWorker *w);
void vhp_update_context(VhpWorker *w);
void vhp_survey(VhpWorker *w);
void vhp_note_discards(VhpWorker *w);
/*
 * Scans of a large VM are minutes apart. These two come before any step that
 * may take memory. The first keeps the plan's counts true.
 */
bool vhp_rescan(VhpWorker *w, VhpFrame *frame, uint8_t *address);
void vhp_refresh_host(VhpWorker *w);
/* Counts against what was left at the last refresh */
void vhp_spend_memory(VhpWorker *w, uint64_t bytes);

/* exchange.c: the two maps */
void vhp_exchange_restart(VhpWorker *w, bool forget_guest_map);
void vhp_exchange_receive(VhpWorker *w, GBytes *message);
/* Adds at most @room messages, and returns whether more is left to tell. */
bool vhp_exchange_tell(VhpWorker *w, GQueue *messages, unsigned room);

/* promote.c and merge.c. The jobs return whether they have more to do. */
void vhp_update_gate(VhpWorker *w);
bool vhp_run_plan(VhpWorker *w, int64_t deadline_ms);
void vhp_release_escrow(VhpWorker *w);
bool vhp_steer_ksm(VhpWorker *w, int64_t slice_ms);
const char *vhp_merge_reason(const VhpWorker *w);

/* status.c */
void vhp_summarize(VhpWorker *w, VhpStatus *status);

/* answer.c: the daemon's heat and queries */
void vhp_receive_heat(VhpWorker *w, GBytes *message);
GBytes *vhp_answer(VhpWorker *w, GBytes *message);

#endif
