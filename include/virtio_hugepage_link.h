/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The link: what a virtio-hugepage device and virtio-hugepaged say to each
 * other over a stream socket.
 *
 * Integers are little-endian. Text is UTF-8, padded with NULs; it may fill
 * its field. A message is a header, a fixed part, and an array of items. The
 * header gives the size of each, so both can grow at their ends: a reader
 * skips what it does not know, and takes what is missing as zero. It skips
 * unknown message types too.
 *
 * Copyright The virtio-hugepage authors
 */
#ifndef VIRTIO_HUGEPAGE_LINK_H
#define VIRTIO_HUGEPAGE_LINK_H

#include <stdint.h>

#define VHP_LINK_MAGIC 0x4c504856 /* "VHPL" */
/* Each side sends its own version, and both speak the lower. */
#define VHP_LINK_VERSION 1

/* The largest message, with its header. A peer that sends more is dropped. */
#define VHP_LINK_MAX_MESSAGE 65536
#define VHP_LINK_MAX_NODES 64
#define VHP_LINK_MAX_WINDOWS 1024
#define VHP_LINK_MAX_RUNS 2048
#define VHP_LINK_MAX_OBSTACLES 8

/* For a figure that cannot be measured, and for a budget without a limit */
#define VHP_LINK_NONE UINT64_MAX

typedef enum VhpLinkType {
    /* Device, first: VhpLinkHello */
    VHP_LINK_HELLO = 1,
    /* Daemon, first: VhpLinkWelcome */
    VHP_LINK_WELCOME = 2,
    /* Device, on change: VhpLinkReport, then VhpLinkNodeReport items */
    VHP_LINK_REPORT = 3,
    /* Daemon, on change: VhpLinkGrant, then VhpLinkNodeGrant items */
    VHP_LINK_GRANT = 4,
    /* Device, on change: no fixed part, all VhpLinkWindow items */
    VHP_LINK_LAYOUT = 5,
    /* Daemon: no fixed part, ascending VhpLinkRun items with heat and flags */
    VHP_LINK_HEAT = 6,
    /* Daemon: VhpLinkQuery. One query of either kind is open at a time. */
    VHP_LINK_MAP_QUERY = 7,
    /* Device: VhpLinkQuery with the next frame or NONE, then VhpLinkRuns */
    VHP_LINK_MAP = 8,
    /* Daemon: VhpLinkQuery. Frame NONE asks for the best that is not huge. */
    VHP_LINK_EXPLAIN_QUERY = 9,
    /* Device: VhpLinkExplanation */
    VHP_LINK_EXPLANATION = 10,
    /* Daemon, with no body: the VM's page tables may have changed. */
    VHP_LINK_CHANGE = 11,
} VhpLinkType;

typedef struct VhpLinkHeader {
    uint16_t type;
    uint16_t fixed_size;
    uint16_t item_size;
    uint16_t nr_items;
} VhpLinkHeader;

typedef struct VhpLinkHello {
    uint32_t magic;
    uint16_t version;
    uint16_t frame_shift;
    uint8_t uuid[16]; /* all zero if the VM has none */
    char name[256];
    /* Of the engine, such as "0.3.0". Release 0.2.0 leaves it empty. */
    char release[32];
    /* The VM's process, if that is not the sender. Only an operator may say. */
    uint32_t pid;
    uint32_t reserved;
} VhpLinkHello;

typedef struct VhpLinkWelcome {
    uint32_t magic;
    uint16_t version;
    uint16_t reserved;
    /* How long the device keeps its last grant once the link is lost */
    uint32_t lease_seconds;
    uint32_t reserved2;
} VhpLinkWelcome;

typedef enum VhpState {
    VHP_STATE_SETTLED = 0, /* nothing is worth doing */
    VHP_STATE_PROMOTING = 1,
    VHP_STATE_CAPPED = 2, /* wants more than its budget */
    VHP_STATE_STARVED = 3, /* the host has no huge page to give */
    VHP_STATE_PAUSED = 4, /* for now: migration, dirty logging, stopped VM */
    VHP_STATE_DISABLED = 5, /* promote=off, or THP is off */
    VHP_STATE_PINNED = 6, /* a device holds its memory in place */
    VHP_STATE_STATIC = 7, /* all its RAM is hugetlbfs */
    VHP_STATE_UNSUPPORTED = 8, /* the host lacks something */
    VHP_STATE_NO_DRIVER = 9, /* sent by releases before 0.3.0 only */
    /* Most memory in use must stay in base pages, and the reason says why. */
    VHP_STATE_LIMITED = 10,
} VhpState;

typedef enum VhpMerge {
    VHP_MERGE_COLD = 0,
    VHP_MERGE_ALL = 1,
    VHP_MERGE_OFF = 2,
} VhpMerge;

/* When the engine pages cold frames out to the host's swap */
typedef enum VhpPageOut {
    VHP_PAGE_OUT_SHORT = 0,
    VHP_PAGE_OUT_ALWAYS = 1,
    VHP_PAGE_OUT_OFF = 2,
} VhpPageOut;

typedef enum VhpHeatSource {
    VHP_HEAT_SOURCE_NONE = 0,
    VHP_HEAT_SOURCE_GUEST = 1,
    VHP_HEAT_SOURCE_HOST = 2,
} VhpHeatSource;

/* How much memory a VM's host, nodes and cgroups have to spare */
typedef enum VhpLevel {
    VHP_LEVEL_UNKNOWN = 0,
    VHP_LEVEL_AMPLE = 1,
    VHP_LEVEL_SAVING = 2, /* KSM runs, or memory is getting tight */
    VHP_LEVEL_SHORT = 3, /* the VM is to be as small as on stock QEMU */
} VhpLevel;

typedef enum VhpCarrierKind {
    VHP_CARRIER_DEVICE = 0,
    VHP_CARRIER_LAUNCHER = 1,
    VHP_CARRIER_ATTACH = 2,
} VhpCarrierKind;

/* Why a frame of guest RAM can never be promoted */
typedef enum VhpObstacle {
    VHP_OBSTACLE_NONE = 0,
    VHP_OBSTACLE_PARTIAL = 1, /* it does not lie whole in one backend */
    /* Its guest address, host address and file offset differ modulo its size */
    VHP_OBSTACLE_OUT_OF_STEP = 2,
    VHP_OBSTACLE_PRIVATE_FILE = 3,
    VHP_OBSTACLE_DISK_FILE = 4,
    VHP_OBSTACLE_SHMEM_DENIED = 5,
} VhpObstacle;

/* Where a weight or a budget in force comes from */
typedef enum VhpSource {
    VHP_SOURCE_VM = 0, /* the device's property, or the launcher's flag */
    VHP_SOURCE_CONFIG = 1,
    VHP_SOURCE_OVERRIDE = 2, /* hugepagectl set */
    VHP_SOURCE_SHARE = 3, /* of the limit, or of scarce huge pages */
} VhpSource;

#define VHP_REPORT_F_DRIVER (1 << 0) /* a guest driver sends its map */
#define VHP_REPORT_F_PROMOTE (1 << 1) /* the promote property */
/* The VM cannot give huge pages up now: it is pinned, locked or paused. */
#define VHP_REPORT_F_IRREVOCABLE (1 << 2)
/* Bits 3 and 6 are reserved. */
/* It has used most of the CPU time that it may spend on changing pages. */
#define VHP_REPORT_F_WANTS_CPU (1 << 4)
/* It is capped by its cgroup's memory limit, and not by a budget. */
#define VHP_REPORT_F_CGROUP_FULL (1 << 5)
/* KSM does not run, and has none of this VM's pages. */
#define VHP_REPORT_F_KSM_OFF (1 << 7)
/* It may not read its memory limits, so it does nothing that takes memory. */
#define VHP_REPORT_F_LIMITS_HIDDEN (1 << 8)
/* Heat would change none of its decisions now, so nobody need observe it. */
#define VHP_REPORT_F_NO_HEAT (1 << 9)
/* It could reach the limit of one of its cgroups, so no memory is spare. */
#define VHP_REPORT_F_CGROUP_TIGHT (1 << 10)
/* PR_SET_THP_DISABLE is set for its process. */
#define VHP_REPORT_F_THP_DISABLED (1 << 11)
/* It is launched, and has a port through which a guest driver can report. */
#define VHP_REPORT_F_PORT (1 << 12)
/* KSM is stopped. Unless KSM_OFF is set too, some pages are still merged. */
#define VHP_REPORT_F_KSM_STOPPED (1 << 13)
/* The device is on a legacy transport, which no driver can use. */
#define VHP_REPORT_F_LEGACY_TRANSPORT (1 << 14)

/* Figures count frames. Those that need a driver are NONE without one. */
typedef struct VhpLinkReport {
    uint32_t flags;
    uint16_t weight;
    uint8_t state; /* VhpState */
    uint8_t merge; /* VhpMerge */
    uint8_t heat_source; /* VhpHeatSource */
    uint8_t carrier; /* VhpCarrierKind */
    uint8_t level; /* VhpLevel: the worst of its nodes and its cgroups */
    uint8_t page_out; /* VhpPageOut */
    uint8_t reserved[4];
    uint64_t own_budget; /* the budget property, over all nodes */
    uint64_t frames;
    /* With static ones. NONE if the page tables cannot be read. */
    uint64_t host_huge;
    uint64_t static_huge; /* hugetlbfs: outside the budgets */
    uint64_t guest_huge;
    uint64_t aligned;
    uint64_t booked;
    uint64_t mergeable;
    uint64_t merged_bytes; /* what KSM has merged of the whole process */
    uint64_t kvm_huge; /* KVM's own count of huge mappings */
    /* Counters since the device was created */
    uint64_t promotions;
    uint64_t promotion_failures;
    uint64_t demotions;
    uint64_t unmerges;
    uint64_t rejected_requests;
    char reason[128]; /* for the state, to be read by people */
    /* Memory that is in use or of unknown heat, unless host_huge is NONE */
    uint64_t backed_bytes; /* in host huge pages */
    uint64_t backed_aligned_bytes; /* of those, in guest huge pages too */
    uint64_t unbacked_bytes; /* in host base pages */
    /* The parts of unbacked_bytes that no budget or supply would help */
    uint64_t unbacked_sparse_bytes;
    uint64_t unbacked_swapped_bytes;
    uint64_t unbacked_ksm_bytes;
    char merge_reason[128]; /* what KSM sees and why, for people too */
    uint64_t unmanaged[VHP_LINK_MAX_OBSTACLES]; /* frames, by VhpObstacle */
    /* The part of unbacked_sparse_bytes whose gaps the guest gave back */
    uint64_t unbacked_discarded_bytes;
    /* A further part of unbacked_bytes, which waits for memory to be spare */
    uint64_t unbacked_no_memory_bytes;
    /* The guest's resident memory, in three parts */
    uint64_t hot_bytes; /* in use, or of unknown heat */
    uint64_t cold_bytes;
    uint64_t free_bytes; /* in frames that are free or booked in the guest */
    /* Memory that the host has back, beside merged_bytes */
    uint64_t returned_bytes; /* by a balloon or by free page reporting */
    uint64_t swapped_bytes;
    /* backed_bytes and unbacked_bytes at the engine's first scan */
    uint64_t initial_backed_bytes;
    uint64_t initial_unbacked_bytes;
    /* More counters */
    uint64_t paged_out_bytes;
    uint64_t loaned_bytes; /* at most, by filling, unmerging and swapping in */
    uint64_t cpu_ms;
} VhpLinkReport;

/* The last promotion on this node found no huge page. */
#define VHP_NODE_F_STARVED (1 << 0)

/* The frames whose memory is on one host node, without static ones */
typedef struct VhpLinkNodeReport {
    uint32_t node;
    uint32_t flags;
    uint64_t held; /* host-huge now */
    /* Guest-huge, booked, or dense and in use; without a driver, all dense */
    uint64_t demand;
    /* The part of demand that is in use, or whose heat is unknown */
    uint64_t active;
    /* The part of held that is not active */
    uint64_t held_idle;
    /* What the VM would lose with its next demotion: 0 (nothing) to 255 */
    uint32_t cheapest_worth;
    uint8_t level; /* VhpLevel, whatever the VM's cgroups allow */
    uint8_t reserved[3];
} VhpLinkNodeReport;

/* Also vacate each demoted huge page, so that another VM can have it. */
#define VHP_GRANT_F_HAND_OVER (1 << 0)
/* Ignore the guest's heat. */
#define VHP_GRANT_F_DISTRUST (1 << 1)
/* HEAT messages follow. They count where the guest's heat does not. */
#define VHP_GRANT_F_HOST_HEAT (1 << 2)
/* CHANGE messages follow, so the engine need not look for changes itself. */
#define VHP_GRANT_F_WATCHING (1 << 3)

/* Replaces the grant before it. Zero keeps a tunable's default. */
typedef struct VhpLinkGrant {
    uint32_t flags;
    uint32_t gain_us_per_s; /* what one aligned, fully hot frame saves */
    uint32_t horizon_seconds; /* the time over which a gain is counted */
    uint32_t cold_seconds; /* how long a frame is cold before KSM sees it */
    uint32_t max_merge_ranges;
    uint8_t mapped_on_percent;
    uint8_t mapped_off_percent;
    uint8_t used_on_percent;
    uint8_t used_off_percent;
    uint8_t max_unmerged_percent; /* of its RAM, that heat may keep from KSM */
    uint8_t reserved;
    uint16_t cpu_permille; /* of one CPU, for changing pages */
    /* For a launcher or attach, as 1 + the value. They outlast the lease. */
    uint8_t merge; /* VhpMerge */
    uint8_t promote;
    /* Only to be shown. */
    uint16_t weight;
    uint8_t weight_source; /* VhpSource */
    uint8_t budget_source;
    /* Unless it is repeated, the grant lapses after this long. 0 is never. */
    uint16_t valid_seconds;
    uint8_t page_out; /* VhpPageOut, in the same way as merge */
    uint8_t reserved2[3];
} VhpLinkGrant;

/* The value of a node grant's flags, which an engine of 0.2.0 needs */
#define VHP_NODE_GRANT_FLAGS 1

/* A node without an item has no limit. */
typedef struct VhpLinkNodeGrant {
    uint32_t node;
    uint32_t flags;
    uint64_t soft_budget; /* stops promotions, but page faults may exceed it */
    uint64_t budget; /* the limit on all huge pages */
} VhpLinkNodeGrant;

/* Where consecutive frames lie in QEMU's address space */
typedef struct VhpLinkWindow {
    uint64_t first; /* guest-physical address >> frame_shift */
    uint64_t count;
    uint64_t address;
} VhpLinkWindow;

/* Beside VIRTIO_HUGEPAGE_GUEST_*: no driver has told us. */
#define VHP_GUEST_UNKNOWN 255

#define VHP_RUN_F_MERGEABLE (1 << 0)
#define VHP_RUN_F_STATIC (1 << 1)
/* Bit 2 is reserved, because a daemon of 0.2.0 sets it. */

typedef struct VhpLinkRun {
    uint64_t first;
    uint32_t count;
    uint8_t host; /* VIRTIO_HUGEPAGE_HOST_* */
    uint8_t guest; /* VIRTIO_HUGEPAGE_GUEST_* */
    uint8_t heat; /* on the scale of virtio_hugepage_heat.h */
    uint8_t flags;
} VhpLinkRun;

typedef struct VhpLinkQuery {
    uint64_t id; /* comes back in the answer */
    uint64_t frame;
} VhpLinkQuery;

/* Why a frame is, or is not, going to be host-huge */
typedef enum VhpVerdict {
    VHP_VERDICT_NO_FRAME = 0, /* not RAM; or no frame lacks a huge page */
    VHP_VERDICT_HUGE = 1, /* it is already */
    VHP_VERDICT_PROMOTE = 2, /* it is waiting for its turn */
    VHP_VERDICT_UNWANTED = 3, /* it is free, or idle while supply is short */
    VHP_VERDICT_SPARSE = 4, /* too little of it is mapped */
    VHP_VERDICT_SWAPPED = 5, /* it is idle, or mostly in swap */
    VHP_VERDICT_MERGEABLE = 6, /* left to KSM */
    VHP_VERDICT_TOO_COSTLY = 7,
    VHP_VERDICT_NO_CREDIT = 8, /* booked faster than the guest consumes */
    VHP_VERDICT_OVER_BUDGET = 9,
    VHP_VERDICT_BACKING_OFF = 10, /* the last try failed */
    VHP_VERDICT_INHIBITED = 11, /* see the VM's state and reason */
    VHP_VERDICT_UNMANAGED = 12, /* see the obstacle */
    VHP_VERDICT_DISCARDED = 13, /* the guest gave a part of it back */
    VHP_VERDICT_NO_MEMORY = 14, /* it needs memory, and none is spare */
    /* Its gaps may be a balloon's from elsewhere, and no more may be filled. */
    VHP_VERDICT_UNKNOWN_HISTORY = 15,
} VhpVerdict;

typedef struct VhpLinkExplanation {
    uint64_t id;
    VhpLinkRun frame;
    uint8_t verdict; /* VhpVerdict */
    uint8_t mapped_percent;
    uint8_t worth; /* the share of the full gain that it would bring, of 255 */
    uint8_t obstacle; /* VhpObstacle */
    uint32_t node;
    uint32_t gain_us_per_s;
    uint32_t horizon_seconds;
    uint64_t benefit_ns;
    uint64_t cost_ns;
} VhpLinkExplanation;

#endif
