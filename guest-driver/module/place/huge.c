// SPDX-License-Identifier: GPL-2.0-only
#include "base/instance.h"
#include "base/isolation.h"
#include "base/trace.h"
#include "base/worker.h"
#include "place/huge.h"
#include "pool/pool.h"

static bool is_open;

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
	return smp_load_acquire(&is_open);
}

void vh_open_pool(void)
{
	/* The pool must be seen to be set up. */
	smp_store_release(&is_open, true);
}

void vh_close_pool(void)
{
	WRITE_ONCE(is_open, false);
	synchronize_rcu();
}

struct page *vh_place_huge(int nid)
{
	struct page *page;

	rcu_read_lock();
	if (!vh_pool_is_open()) {
		rcu_read_unlock();
		return NULL;
	}
	page = vh_pool_take(nid);
	if (page) {
		vh_count(VH_PLACEMENTS);
		trace_virtio_hugepage_place(page_to_pfn(page));
	}
	/* A burst has begun, so book more before the pool is empty. */
	if (!vh_on_isolated_cpu())
		vh_kick_later();
	rcu_read_unlock();
	return page;
}
