// SPDX-License-Identifier: GPL-2.0-only
#include <linux/kprobes.h>
#include <linux/memory.h>
#include <linux/suspend.h>

#include "allocator/hotplug.h"
#include "allocator/yield.h"
#include "frames/instance.h"
#include "frames/watch.h"
#include "frames/worker.h"

static DECLARE_RWSEM(memory_lock);
static bool offlining;
static bool hibernating;
/*
 * Without a handler unless it is registered. It stays until the module goes: removing
 * it waits for ftrace, which the redirect can hold for a minute in a busy guest.
 */
static struct kprobe isolation_probe;
static bool has_pool;

bool vh_try_lock_memory(void)
{
	if (!down_read_trylock(&memory_lock))
		return false;
	if (!offlining && !hibernating)
		return true;
	up_read(&memory_lock);
	return false;
}

void vh_lock_memory(void)
{
	down_read(&memory_lock);
}

void vh_unlock_memory(void)
{
	up_read(&memory_lock);
}

static int set_changing(bool *flag, bool changing)
{
	down_write(&memory_lock);
	*flag = changing;
	if (changing)
		vh_yield_all();
	up_write(&memory_lock);
	vh_watch_note_change();
	vh_kick();
	return NOTIFY_OK;
}

/* A booked frame cannot be migrated, so the pool is emptied before memory goes offline. */
static int on_memory_hotplug(struct notifier_block *nb, unsigned long action, void *arg)
{
	return set_changing(&offlining, action == MEM_GOING_OFFLINE);
}

/*
 * The notifier is not enough. Outside ZONE_MOVABLE, offlining fails on a booked
 * frame before it calls any, and virtio-mem unplugs through alloc_contig_range(),
 * which calls none. Both begin by isolating their pages.
 */
static int on_isolation(struct kprobe *probe, struct pt_regs *regs)
{
	/* Pairs with the release in vh_hotplug_init(). */
	if (smp_load_acquire(&has_pool))
		vh_yield_range(regs_get_kernel_argument(regs, 0),
			       regs_get_kernel_argument(regs, 1));
	return 0;
}

/*
 * The kernel makes room for a hibernation image before it freezes any device.
 * It takes booked frames for data that must be saved, and may then find no room.
 */
static int on_pm_event(struct notifier_block *nb, unsigned long event, void *unused)
{
	return set_changing(&hibernating,
			    event == PM_HIBERNATION_PREPARE || event == PM_RESTORE_PREPARE);
}

static struct notifier_block memory_nb = { .notifier_call = on_memory_hotplug };
static struct notifier_block pm_nb = { .notifier_call = on_pm_event };

int vh_hotplug_init(void)
{
	int ret;

	offlining = false;
	hibernating = false;
	ret = register_memory_notifier(&memory_nb);
	if (ret)
		return ret;
	ret = register_pm_notifier(&pm_nb);
	if (ret) {
		unregister_memory_notifier(&memory_nb);
		return ret;
	}

	/* The pool must be seen to be set up. */
	smp_store_release(&has_pool, true);
	if (isolation_probe.pre_handler)
		return 0;
	isolation_probe = (struct kprobe){
		.symbol_name = "start_isolate_page_range",
		.pre_handler = on_isolation,
	};
	ret = register_kprobe(&isolation_probe);
	if (ret) {
		isolation_probe.pre_handler = NULL;
		dev_notice(vh_device(),
			   "no kprobe (%pe): bookings may delay unplugging memory\n", ERR_PTR(ret));
	}
	return 0;
}

void vh_hotplug_exit(void)
{
	WRITE_ONCE(has_pool, false);
	/* A kprobe's handler runs with preemption off. */
	synchronize_rcu();
	unregister_pm_notifier(&pm_nb);
	unregister_memory_notifier(&memory_nb);
}

void vh_hotplug_unload(void)
{
	if (isolation_probe.pre_handler)
		unregister_kprobe(&isolation_probe);
}
