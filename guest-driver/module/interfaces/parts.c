// SPDX-License-Identifier: GPL-2.0-only
#include "allocator/hooks.h"
#include "allocator/hotplug.h"
#include "allocator/yield.h"
#include "frames/instance.h"
#include "frames/maps.h"
#include "frames/pool.h"
#include "frames/scan.h"
#include "frames/watch.h"
#include "frames/worker.h"
#include "heat/heat.h"
#include "interfaces/ioctl.h"
#include "interfaces/parts.h"
#include "jobs/claim.h"
#include "jobs/compact.h"
#include "jobs/recycle.h"
#include "kernel/isolation.h"
#include "options/offsets.h"
#include "options/reservation.h"
#include "options/timeout.h"
#include "sort/gather.h"
#include "sort/pack.h"

/* Each may use those before it. */
static const struct {
	int (*init)(void);
	void (*exit)(void);
} parts[] = {
	{ NULL, vh_frames_exit },
	{ vh_isolation_init },
	{ vh_worker_init, vh_worker_exit },
	{ vh_watch_init, vh_watch_exit },
	{ vh_pool_init, vh_pool_exit },
	{ vh_reservations_init, vh_reservations_exit },
	{ vh_yield_init, vh_yield_exit },
	{ vh_hotplug_init, vh_hotplug_exit },
	{ vh_transport_init },
	{ vh_scan_init, vh_scan_exit },
	{ vh_offsets_init, vh_offsets_exit },
	{ vh_hooks_init, vh_hooks_exit },
	{ vh_timeout_init },
	{ vh_claim_init },
	{ vh_compact_init, vh_compact_exit },
	{ vh_recycle_init },
	{ vh_gather_init },
	{ vh_pack_init },
	{ vh_agent_init, vh_agent_exit },
	{ vh_heat_init },
};

static void exit_parts(unsigned int count)
{
	while (count--) {
		if (parts[count].exit)
			parts[count].exit();
	}
	vh_instance_release();
}

int vh_parts_init(struct device *device)
{
	int ret = vh_instance_claim(device);
	unsigned int count;

	for (count = 0; count < ARRAY_SIZE(parts) && !ret; count++) {
		ret = parts[count].init ? parts[count].init() : 0;
		if (ret)
			exit_parts(count);
	}
	return ret;
}

void vh_parts_exit(void)
{
	exit_parts(ARRAY_SIZE(parts));
}
