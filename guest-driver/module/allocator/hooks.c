// SPDX-License-Identifier: GPL-2.0-only
#include <linux/gfp.h>
#include <linux/module.h>
#include <linux/tracepoint.h>

#include "allocator/hooks.h"
#include "allocator/redirect.h"
#include "allocator/yield.h"
#include "frames/advice.h"
#include "frames/pool.h"
#include "frames/scan.h"
#include "frames/worker.h"
#include "kernel/isolation.h"
#include "options/reservation.h"

static bool redirect = true;
module_param(redirect, bool, 0444);
MODULE_PARM_DESC(redirect, "Hand booked frames to huge allocations (default Y)");

static bool watch_frees = true;
module_param(watch_frees, bool, 0444);
MODULE_PARM_DESC(watch_frees, "Book a freed huge page at once, not at the next scan (default Y)");

/* The watermarks are checked for one page in so many. */
#define YIELD_CHECK_PAGES	8

struct watch {
	const char *name;
	void *probe;
	struct tracepoint *tracepoint;
	bool is_on;
};

static bool can_redirect;
/* Patching waits for RCU, so a round only records what it wants, and other works do it. */
static bool redirect_wanted;
static bool watches_wanted;
/* Patching kernel text is slow, so the redirect stays on through a short lull. */
static struct vh_switch pool_in_use;
/* Guards the count below, and every change of the redirect */
static DEFINE_MUTEX(patch_lock);
static unsigned int loading_live_patches;

static void on_page_free(void *data, struct page *page, unsigned int order)
{
	/* Pages are freed under all sorts of locks, so queue no work from here. */
	if (unlikely(order == VH_FRAME_ORDER) && vh_scarce())
		vh_kick_later();
}

/* This sees each page that leaves a zone's free lists. */
static void on_zone_alloc(void *data, struct page *page, unsigned int order, int migratetype,
			  int percpu_refill)
{
	if (page && !(page_to_pfn(page) % YIELD_CHECK_PAGES) && !vh_on_isolated_cpu())
		vh_yield_if_short(page_to_nid(page));
}

static struct watch free_watch = { "mm_page_free", on_page_free };
static struct watch zone_watch = { "mm_page_alloc_zone_locked", on_zone_alloc };

static void find_tracepoint(struct tracepoint *tracepoint, void *arg)
{
	struct watch *watch = arg;

	if (!strcmp(tracepoint->name, watch->name))
		watch->tracepoint = tracepoint;
}

static void set_watch(struct watch *watch, bool on)
{
	if (!watch->tracepoint || on == watch->is_on)
		return;
	if (!(on ? tracepoint_probe_register(watch->tracepoint, watch->probe, NULL) :
		   tracepoint_probe_unregister(watch->tracepoint, watch->probe, NULL)))
		watch->is_on = on;
}

static void patch_watches(struct work_struct *work)
{
	bool on = READ_ONCE(watches_wanted);

	set_watch(&zone_watch, on);
	set_watch(&free_watch, on && vh_can_redirect());
}

static DECLARE_WORK(watch_work, patch_watches);

static void want_watches(bool on)
{
	if (on != watches_wanted) {
		WRITE_ONCE(watches_wanted, on);
		queue_work(system_long_wq, &watch_work);
	}
}

static void lose_redirect(int err)
{
	pr_notice(KBUILD_MODNAME ": cannot redirect huge allocations (%pe): huge pages will be moved after the fact\n",
		  ERR_PTR(err));
	WRITE_ONCE(can_redirect, false);
}

/* This is a separate work because removing the redirect can take a minute in a busy guest. */
static void patch_allocator(struct work_struct *work)
{
	int err;

	mutex_lock(&patch_lock);
	err = vh_set_redirect(READ_ONCE(redirect_wanted) && !loading_live_patches);
	if (err && can_redirect)
		lose_redirect(err);
	mutex_unlock(&patch_lock);
	/* Realigning and the agent's promotions wait for the redirect. */
	vh_kick();
	if (vh_promotions_waiting())
		vh_notify_agent();
}

static DECLARE_DELAYED_WORK(patch_work, patch_allocator);

/*
 * Only one ftrace user may divert a function, and a live patch that finds one of its
 * functions taken fails as a whole. So the redirect is off while a live patch's init
 * function runs. If the patch takes the allocator, the redirect cannot come back.
 */
static int on_module_event(struct notifier_block *nb, unsigned long state, void *module)
{
	if (!is_livepatch_module(module))
		return NOTIFY_DONE;

	mutex_lock(&patch_lock);
	if (state == MODULE_STATE_COMING)
		loading_live_patches++;
	else if (loading_live_patches)
		loading_live_patches--;
	mutex_unlock(&patch_lock);
	patch_allocator(NULL);
	return NOTIFY_OK;
}

static struct notifier_block module_nb = { .notifier_call = on_module_event };

int vh_hooks_load(void)
{
	return register_module_notifier(&module_nb);
}

static void want_redirect(bool on, unsigned long delay)
{
	if (on != redirect_wanted) {
		WRITE_ONCE(redirect_wanted, on);
		mod_delayed_work(system_long_wq, &patch_work, delay);
	}
}

bool vh_can_redirect(void)
{
	return READ_ONCE(can_redirect);
}

/* Patching interrupts every CPU, so a guest with isolated CPUs keeps any hooks that it needs. */
static bool hooks_stay_on(void)
{
	return vh_has_isolated_cpus() && !vh_claims_would_disturb();
}

void vh_update_hooks(bool placing)
{
	bool on;

	if (hooks_stay_on())
		return;
	on = placing && vh_linger(&pool_in_use, vh_pool_count() || vh_reservation_count());
	want_redirect(on && vh_can_redirect(), 0);
	want_watches(placing);
}

int vh_hooks_init(void)
{
	int err;

	for_each_kernel_tracepoint(find_tracepoint, &zone_watch);
	if (watch_frees)
		for_each_kernel_tracepoint(find_tracepoint, &free_watch);

	cancel_delayed_work_sync(&patch_work);
	vh_open_pool();
	pool_in_use = (struct vh_switch){};
	mutex_lock(&patch_lock);
	can_redirect = redirect;
	err = redirect ? vh_redirect_init() : 0;
	if (err)
		lose_redirect(err);
	redirect_wanted = vh_redirect_is_on();
	mutex_unlock(&patch_lock);
	want_watches(hooks_stay_on());
	flush_work(&watch_work);
	return 0;
}

/* The device can go at once. The redirect finds the pool closed, and follows later. */
void vh_hooks_exit(void)
{
	want_watches(false);
	flush_work(&watch_work);
	vh_close_pool();
	tracepoint_synchronize_unregister();
	want_redirect(false, VH_LINGER);
}

void vh_hooks_unload(void)
{
	unregister_module_notifier(&module_nb);
	cancel_delayed_work_sync(&patch_work);
	vh_redirect_exit();
}
