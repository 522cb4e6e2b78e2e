/* SPDX-License-Identifier: GPL-2.0-only */
/* Virtio huge page driver: its state, and what its parts offer each other */
#ifndef VIRTIO_HUGEPAGE_DRIVER_H
#define VIRTIO_HUGEPAGE_DRIVER_H

#include <linux/irq_work.h>
#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/notifier.h>
#include <linux/virtio.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "census.h"
#include "compat.h"
#include "tuner.h"
#include "victim.h"
#include "virtio_hugepage.h"
#include "virtio_hugepage_agent.h"

#if !defined(CONFIG_X86_64) || !defined(CONFIG_TRANSPARENT_HUGEPAGE) || \
	!defined(CONFIG_CONTIG_ALLOC)
#error "virtio_hugepage needs x86-64, TRANSPARENT_HUGEPAGE and CONTIG_ALLOC"
#endif

#define VH_FRAME_ORDER		HPAGE_PMD_ORDER
#define VH_FRAME_PAGES		(1UL << VH_FRAME_ORDER)
#define VH_CHUNK_FRAMES		512
#define VH_QUEUE_BUFFERS	8
/* The newest sample in a frame's history, and the two newest */
#define VH_JUST_USED		0x80
#define VH_LATELY_USED		0xc0
/* How many of a frame's pages are watched for reads and writes */
#define VH_CACHE_PROBES		16

struct vh_frame {
	/* In a pool list while it is booked. The pool's lock guards it. */
	struct list_head link;
	unsigned long pfn;
	/* While it is handed out page by page */
	struct vh_parcel __rcu *parcel;
	/* It has base pages of a range that the agent is promoting. Its requests set this. */
	bool vacating;

	/* All else belongs to the worker. */
	unsigned long booked_at;
	/* No booking or moving of this frame before then */
	unsigned long wait_until;
	/* For compaction: when it last gained pages, and what it held when last rated */
	unsigned long filled_at;
	unsigned long rated_at;
	u32 score;
	u16 used;
	u16 clean;
	/* For recycling: its free pages when they were last counted */
	u16 holes;
	u8 host;
	u8 state;
	/* One bit for each of the last samples, set if it was used */
	u8 history;
	u8 probes[VH_CACHE_PROBES];
	u8 probe_offset;
	u8 find_lasts;
	u8 told_state;
	u8 told_heat;
	u8 failures;
	/* It is online and plugged, and the kernel does not keep a part for itself. */
	bool usable : 1;
	bool hugetlb : 1;
	bool misaligned : 1;
	/* Much of it is the kernel's own, whose use cannot be measured. */
	bool opaque : 1;
	/* Its booking timed out: book it again only to meet demand. */
	bool expired : 1;
	/* The guest has told the host that it needs no memory there. */
	bool reported_free : 1;
};

struct vh_node_pool {
	/* Host-huge frames, and frames that the host has yet to make so */
	struct list_head backed;
	struct list_head unbacked;
	unsigned long count;
	/* The parcel lock guards these. */
	struct list_head parcels;
	unsigned long nr_parcels;

	/* The worker's: frames lately taken for huge pages, and frames to move */
	unsigned long demand;
	unsigned long to_realign;
	/* Host-huge frames that are free or booked, and frames on their way into the pool */
	unsigned long ready;
	unsigned long claiming;
	/* Compaction's back-off, and the PFN at which it goes on rating frames */
	u64 compact_after;
	u8 compact_failures;
	unsigned long rate_from;
};

struct vh_pool {
	/* Taken inside the page allocator, but never from an interrupt */
	raw_spinlock_t lock;
	/* Likewise, and before that one */
	raw_spinlock_t parcel_lock;
	struct vh_node_pool *nodes;
	unsigned long count;
	/* Memory was short a moment ago: book nothing before this time. */
	unsigned long quiet_until;
	/* Since the last OOM; see on_oom() */
	bool gave_back;
	bool wants_drain;
	struct shrinker *shrinker;
	struct notifier_block oom_nb;
};

/* Compaction's CPU quota */
struct vh_compaction {
	s64 credit_ns;
	u64 credited_ns;
	/* The worker's CPU time when it was last charged */
	u64 runtime_ns;
	u64 spent_ns;
};

/* What the booking time-out is judged by */
enum vh_signal {
	VH_SIGNAL_NONE,
	VH_SIGNAL_COVERAGE,
	VH_SIGNAL_TLB_MISSES,
};

struct vh_timeout {
	struct vh_tuner tuner;
	u64 ms;
	enum vh_signal signal;
	bool counters_are_dead;
	/* The period so far. The sums are weighted by jiffies. */
	unsigned long started_at;
	unsigned long measured_at;
	u64 uncovered_sum;
	u64 fmfi_sum;
};

enum vh_event {
	VH_BOOKINGS,
	VH_PLACEMENTS,
	VH_EXPIRIES,
	VH_YIELDS,
	VH_REALIGNMENTS,
	VH_COMPACTIONS,
	VH_RECYCLINGS,
	VH_PARCELS,
	VH_NR_EVENTS,
};

struct virtio_hugepage {
	struct virtio_device *vdev;
	struct vh_pool pool;
	/* NULL without matching offsets */
	struct vh_offsets *offsets;
	atomic_long_t events[VH_NR_EVENTS];

	struct workqueue_struct *wq;
	/* The worker's helpers. It waits for them, so they may touch what is its own. */
	struct workqueue_struct *booking_wq;
	struct delayed_work work;
	struct irq_work kick_work;
	/* Guards @running, so that no round is queued once the device has stopped */
	spinlock_t work_lock;
	bool running;
	/* A kick starts no round before this time. */
	unsigned long rest_until;
	atomic_t config_changed;

	/* Held while the worker looks at struct pages, which may go offline */
	struct mutex hotplug_lock;
	bool offlining;
	bool hibernating;
	struct notifier_block memory_nb;
	struct notifier_block pm_nb;
	struct kprobe isolation_probe;

	/* The rest belongs to the worker, which is also the queues' only user. */
	struct virtqueue *vqs[VIRTIO_HUGEPAGE_VQ_MAX];
	struct virtio_hugepage_msg *buffers[VIRTIO_HUGEPAGE_VQ_MAX][VH_QUEUE_BUFFERS];
	struct virtio_hugepage_msg *spare[VH_QUEUE_BUFFERS];
	unsigned int nr_spare;
	bool has_queues;
	bool report_pending;
	bool host_known;
	bool host_promoting;
	/* The device broke the protocol. We no longer listen to it. */
	bool broken;

	/* Arrays of VH_CHUNK_FRAMES frames, where there is memory */
	struct xarray chunks;
	unsigned long nr_chunks;
	struct vh_census census;
	/* Misaligned huge pages that the host has mended */
	unsigned long lately_promoted;
	bool scanned;
	bool scarce;
	/* Promotions are under way, and should get frames that have host memory. */
	bool recycling;
	unsigned long recycle_until;
	unsigned long recount_from;
	struct vh_compaction compaction;
	struct vh_timeout timeout;

	bool can_redirect;
	unsigned long redirect_until;
	u64 round_ns;
	u64 sample_ns;
	unsigned long cache_samples;
	unsigned long sampled_at;
	unsigned long sample_due;
	unsigned long demand_fades_at;
	unsigned long quota;
	unsigned long quota_due;
};

static inline void vh_count(struct virtio_hugepage *vh, enum vh_event event)
{
	atomic_long_inc(&vh->events[event]);
}

/*
 * How long a job should rest, in jiffies, to use 1/@factor of the time. One slow
 * run means nothing, because the host may have stopped us in the middle of it.
 */
static inline unsigned long vh_rest_after(u64 *last_ns, u64 took_ns, unsigned int factor)
{
	u64 typical_ns = min(took_ns, *last_ns);

	*last_ns = took_ns;
	return nsecs_to_jiffies(typical_ns * factor);
}

static inline int vh_frame_nid(const struct vh_frame *frame)
{
	return pfn_to_nid(frame->pfn);
}

/* main.c */
void vh_kick(struct virtio_hugepage *vh);

/* frames.c */
struct vh_frame *vh_frame_find(struct virtio_hugepage *vh, unsigned long number);
struct vh_frame *vh_frame_get(struct virtio_hugepage *vh, unsigned long number);
struct vh_frame *vh_frame_next(struct virtio_hugepage *vh, struct vh_frame *frame);
void vh_frame_postpone(struct vh_frame *frame);
void vh_frames_free(struct virtio_hugepage *vh);

#define vh_for_each_frame(vh, frame) \
	for (frame = vh_frame_next(vh, NULL); frame; frame = vh_frame_next(vh, frame))

/* queues.c */
int vh_queues_init(struct virtio_hugepage *vh);
void vh_queues_exit(struct virtio_hugepage *vh);
void vh_receive_host_map(struct virtio_hugepage *vh);
void vh_send_guest_map(struct virtio_hugepage *vh);

/* scan.c */
void vh_scan(struct virtio_hugepage *vh);
bool vh_frame_is_free(const struct vh_frame *frame);
bool vh_frame_pair_is_free(const struct vh_frame *frame);

/* heat.c */
void vh_sample_heat(struct virtio_hugepage *vh);
u8 vh_frame_heat(const struct virtio_hugepage *vh, const struct vh_frame *frame);

/* cache.c */
void vh_sample_cache(struct virtio_hugepage *vh);
void vh_stop_sampling_cache(struct virtio_hugepage *vh);

/* pool.c */
int vh_pool_init(struct virtio_hugepage *vh);
void vh_pool_exit(struct virtio_hugepage *vh);
void vh_pool_add(struct virtio_hugepage *vh, struct vh_frame *frame);
void vh_pool_refile(struct virtio_hugepage *vh, struct vh_frame *frame);
bool vh_pool_has_backed(struct virtio_hugepage *vh, int nid);
struct page *vh_pool_take(struct virtio_hugepage *vh, int nid);
struct page *vh_pool_take_frame(struct virtio_hugepage *vh, struct vh_frame *frame, int nid);
bool vh_pool_release(struct virtio_hugepage *vh, struct vh_frame *frame);
unsigned long vh_pool_release_all(struct virtio_hugepage *vh);
void vh_pool_yield_range(struct virtio_hugepage *vh, unsigned long pfn, unsigned long end_pfn);

/* A hint. A page that is frozen, as for a collapse in place, has a mapping but no count. */
static inline bool vh_page_has_user(struct page *page)
{
	return PageCompound(page) || page_ref_count(page) || READ_ONCE(page->mapping);
}

static inline bool vh_frame_booked(const struct vh_frame *frame)
{
	return !list_empty_careful(&frame->link);
}

/* parcel.c */
struct vh_parcel *vh_parcel_alloc(u64 space, unsigned long range);
void vh_parcel_open(struct virtio_hugepage *vh, struct vh_parcel *parcel, struct page *head);
struct vh_parcel *vh_parcel_find(u64 space, unsigned long range);
int vh_parcel_nid(const struct vh_parcel *parcel);
struct page *vh_parcel_take(struct vh_parcel *parcel, unsigned int index);
struct page *vh_parcel_take_pfn(struct virtio_hugepage *vh, unsigned long pfn);
unsigned int vh_parcel_unused(struct vh_frame *frame);
unsigned long vh_parcel_release(struct virtio_hugepage *vh, struct vh_frame *frame);
unsigned long vh_parcels_release(struct virtio_hugepage *vh, int nid, unsigned long most);
void vh_parcel_expire(struct virtio_hugepage *vh, struct vh_frame *frame, unsigned long timeout);

static inline bool vh_frame_is_parcel(const struct vh_frame *frame)
{
	return rcu_access_pointer(frame->parcel);
}

/* offsets.c */
int vh_offsets_init(struct virtio_hugepage *vh);
void vh_list_runs(struct virtio_hugepage *vh);
struct page *vh_place_base(struct virtio_hugepage *vh, struct vm_area_struct *vma,
			   unsigned long addr);

/* book.c */
void vh_expire_bookings(struct virtio_hugepage *vh);
bool vh_should_realign(struct virtio_hugepage *vh, const struct vh_frame *frame);
unsigned long vh_zone_free_pages(struct zone *zone);
bool vh_zone_can_spare(struct zone *zone, unsigned long frames);
bool vh_pool_is_full(struct virtio_hugepage *vh, int nid);
bool vh_wants_unbacked(struct virtio_hugepage *vh, int nid);
int vh_book_frame(struct virtio_hugepage *vh, struct vh_frame *frame);
bool vh_book(struct virtio_hugepage *vh);
bool vh_realign(struct virtio_hugepage *vh);

/* compact.c */
unsigned int vh_fmfi(struct virtio_hugepage *vh, int only_nid);
bool vh_read_contents(struct vh_frame *frame, struct vh_contents *contents);
bool vh_compact(struct virtio_hugepage *vh);

/* recycle.c */
bool vh_can_recycle(struct virtio_hugepage *vh);
void vh_update_recycling(struct virtio_hugepage *vh);
bool vh_recycle(struct virtio_hugepage *vh);

/* timeout.c */
void vh_tune_timeout(struct virtio_hugepage *vh);
void vh_timeout_pause(struct virtio_hugepage *vh);

/* hooks.c */
int vh_hooks_init(struct virtio_hugepage *vh);
void vh_hooks_exit(struct virtio_hugepage *vh);
void vh_lose_redirect(struct virtio_hugepage *vh, int err);
void vh_set_free_watch(struct virtio_hugepage *vh, bool on);
int vh_first_allowed_node(gfp_t gfp, int nid, const nodemask_t *nodemask);
struct page *vh_place_huge(struct virtio_hugepage *vh, int nid);

/* redirect.c, or source.c */
int vh_redirect_init(struct virtio_hugepage *vh);
void vh_redirect_exit(void);
int vh_set_redirect(bool on);
bool vh_redirect_is_on(void);

/* hibernate.c */
int vh_hibernate_init(struct virtio_hugepage *vh);
void vh_hibernate_exit(struct virtio_hugepage *vh);

/* hotplug.c */
int vh_hotplug_init(struct virtio_hugepage *vh);
void vh_hotplug_exit(struct virtio_hugepage *vh);

/* agent.c */
int vh_agent_init(struct virtio_hugepage *vh);
void vh_agent_exit(void);
bool vh_agent_advice(struct vh_agent_advice *advice);

/* sysfs.c */
extern const struct attribute_group *vh_sysfs_groups[];

#endif
