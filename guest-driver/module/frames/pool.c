// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>
#include <linux/slab.h>

#include "frames/instance.h"
#include "frames/pool.h"
#include "frames/trace.h"
#include "frames/worker.h"

struct node_pool {
	/* Host-huge frames, and frames that the host has yet to make so */
	struct list_head backed;
	struct list_head unbacked;
	unsigned long count;
	/* A placement that leaves no more than this asks for a round. */
	unsigned long low_watermark;
};

static struct {
	raw_spinlock_t lock;
	struct node_pool *nodes;
	unsigned long count;
	bool has_released;
	bool is_open;
	bool is_zeroed;
} pool;

static void account(int nid, long frames)
{
	WRITE_ONCE(pool.nodes[nid].count, pool.nodes[nid].count + frames);
	WRITE_ONCE(pool.count, pool.count + frames);
	mod_node_page_state(NODE_DATA(nid), NR_KERNEL_MISC_RECLAIMABLE, frames * VH_FRAME_PAGES);
}

static struct list_head *list_for(struct vh_frame *frame)
{
	struct node_pool *node = &pool.nodes[vh_frame_nid(frame)];

	return frame->host == VIRTIO_HUGEPAGE_HOST_HUGE ? &node->backed : &node->unbacked;
}

static struct page *unlink_frame(struct vh_frame *frame)
{
	list_del_init_careful(&frame->link);
	account(vh_frame_nid(frame), -1);
	return pfn_to_page(frame->pfn);
}

void vh_pool_zero_frames(void)
{
	pool.is_zeroed = true;
}

bool vh_pool_is_zeroed(void)
{
	return pool.is_zeroed;
}

void vh_pool_add(struct vh_frame *frame)
{
	raw_spin_lock(&pool.lock);
	list_add_tail(&frame->link, list_for(frame));
	account(vh_frame_nid(frame), 1);
	raw_spin_unlock(&pool.lock);
}

void vh_pool_refile(struct vh_frame *frame)
{
	raw_spin_lock(&pool.lock);
	if (vh_frame_booked(frame))
		list_move_tail(&frame->link, list_for(frame));
	raw_spin_unlock(&pool.lock);
}

bool vh_pool_has_backed(int nid)
{
	return !list_empty(&pool.nodes[nid].backed);
}

static struct page *take_first(struct list_head *first, struct list_head *second)
{
	struct page *page = NULL;
	struct list_head *list;

	raw_spin_lock(&pool.lock);
	list = list_empty(first) ? second : first;
	if (!list_empty(list))
		page = unlink_frame(list_first_entry(list, struct vh_frame, link));
	raw_spin_unlock(&pool.lock);
	return page;
}

/* The kernel cannot isolate a poisoned page in a booked frame, so such a frame is leaked. */
static struct page *unless_poisoned(struct page *head)
{
	unsigned long i;

	for (i = 0; head && i < VH_FRAME_PAGES; i++) {
		if (PageHWPoison(head + i))
			return NULL;
	}
	return head;
}

struct page *vh_pool_take(int nid)
{
	struct node_pool *node = &pool.nodes[nid];

	return unless_poisoned(take_first(&node->backed, &node->unbacked));
}

static bool node_allowed(int nid, const nodemask_t *nodemask)
{
#ifdef CONFIG_CPUSETS
	if (!node_isset(nid, current->mems_allowed))
		return false;
#endif
	return !nodemask || node_isset(nid, *nodemask);
}

int vh_first_allowed_node(gfp_t gfp, int nid, const nodemask_t *nodemask)
{
	struct zoneref *ref;

	if (nid < 0 || nid >= nr_node_ids || !NODE_DATA(nid))
		return NUMA_NO_NODE;
	for (ref = node_zonelist(nid, gfp)->_zonerefs; ; ref++) {
		/* Memory hotplug may be rewriting the list. */
		struct zone *zone = READ_ONCE(ref->zone);

		if (!zone)
			return NUMA_NO_NODE;
		if (node_allowed(zone_to_nid(zone), nodemask))
			return zone_to_nid(zone);
	}
}

bool vh_pool_is_open(void)
{
	/* Pairs with the release in vh_open_pool(). */
	return smp_load_acquire(&pool.is_open);
}

void vh_open_pool(void)
{
	/* Whoever finds the pool open must also see its lists initialised. */
	smp_store_release(&pool.is_open, true);
}

void vh_close_pool(void)
{
	WRITE_ONCE(pool.is_open, false);
	synchronize_rcu();
}

void vh_pool_set_watermarks(void)
{
	int nid;

	for_each_node(nid)
		WRITE_ONCE(pool.nodes[nid].low_watermark, vh_pool_count_on(nid) * 3 / 4);
}

struct page *vh_place_huge(int nid)
{
	struct page *page = NULL;

	rcu_read_lock();
	if (vh_pool_is_open()) {
		page = vh_pool_take(nid);
		if (vh_pool_count_on(nid) <= READ_ONCE(pool.nodes[nid].low_watermark))
			vh_kick_later();
	}
	rcu_read_unlock();
	if (page) {
		vh_count(VH_PLACEMENTS);
		trace_virtio_hugepage_place(page_to_pfn(page));
	}
	return page;
}

struct page *vh_pool_take_frame(struct vh_frame *frame, int nid)
{
	struct page *page = NULL;

	raw_spin_lock(&pool.lock);
	if (vh_frame_booked(frame) && (nid == NUMA_NO_NODE || vh_frame_nid(frame) == nid))
		page = unlink_frame(frame);
	raw_spin_unlock(&pool.lock);
	return unless_poisoned(page);
}

static void give_back(struct page *page)
{
	trace_virtio_hugepage_release(page_to_pfn(page));
	__free_pages(page, VH_FRAME_ORDER);
	WRITE_ONCE(pool.has_released, true);
}

bool vh_pool_release(struct vh_frame *frame)
{
	struct page *page = vh_pool_take_frame(frame, NUMA_NO_NODE);

	if (page)
		give_back(page);
	return page;
}

unsigned long vh_pool_release_some(int nid, unsigned long most)
{
	struct node_pool *node = &pool.nodes[nid];
	unsigned long released;

	for (released = 0; released < most; released++) {
		struct page *page = take_first(&node->unbacked, &node->backed);

		if (!page)
			break;
		if (unless_poisoned(page))
			give_back(page);
		cond_resched();
	}
	return released;
}

bool vh_pool_has_released(void)
{
	return xchg(&pool.has_released, false);
}

unsigned long vh_pool_count(void)
{
	return READ_ONCE(pool.count);
}

unsigned long vh_pool_count_on(int nid)
{
	return READ_ONCE(pool.nodes[nid].count);
}

int vh_pool_init(void)
{
	int nid;

	raw_spin_lock_init(&pool.lock);
	pool.has_released = false;
	/* Callers skip their own clearing under init_on_alloc, and always for a page source. */
	pool.is_zeroed = want_init_on_alloc(GFP_KERNEL) || __is_defined(VH_HAVE_PAGE_SOURCE);
	pool.nodes = kcalloc(nr_node_ids, sizeof(*pool.nodes), GFP_KERNEL);
	if (!pool.nodes)
		return -ENOMEM;
	for (nid = 0; nid < nr_node_ids; nid++) {
		INIT_LIST_HEAD(&pool.nodes[nid].backed);
		INIT_LIST_HEAD(&pool.nodes[nid].unbacked);
	}
	return 0;
}

void vh_pool_exit(void)
{
	kfree(pool.nodes);
}
