// SPDX-License-Identifier: GPL-2.0-only
#include "base/instance.h"
#include "base/trace.h"
#include "place/huge.h"
#include "pool/pool.h"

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

struct page *vh_place_huge(int nid)
{
	struct page *page = vh_pool_take(nid);

	if (page) {
		vh_count(VH_PLACEMENTS);
		trace_virtio_hugepage_place(page_to_pfn(page));
	}
	return page;
}
