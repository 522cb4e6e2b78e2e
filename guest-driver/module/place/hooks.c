// SPDX-License-Identifier: GPL-2.0-only
#include <linux/gfp.h>
#include <linux/module.h>
#include <linux/tracepoint.h>

#include "base/instance.h"
#include "base/worker.h"
#include "place/hooks.h"
#include "place/redirect.h"
#include "pool/pool.h"
#include "pool/yield.h"
#include "scan/scan.h"

static bool redirect = true;
module_param(redirect, bool, 0444);
MODULE_PARM_DESC(redirect, "Hand booked frames to huge allocations (default Y)");

static bool watch_frees = true;
module_param(watch_frees, bool, 0444);
MODULE_PARM_DESC(watch_frees, "Book a freed huge page at once, not at the next scan (default Y)");

/* Patching kernel text is slow: keep the redirect through a short lull. */
#define REDIRECT_LINGER		(10 * HZ)

static bool can_redirect;
static unsigned long redirect_until;
static struct tracepoint *page_free_tracepoint;
static bool watch_is_on;

static void on_page_free(void *data, struct page *page, unsigned int order)
{
	/* Pages are freed under all sorts of locks, so queue no work from here. */
	if (unlikely(order == VH_FRAME_ORDER))
		vh_kick_later();
}

static void find_page_free(struct tracepoint *tracepoint, void *unused)
{
	if (!strcmp(tracepoint->name, "mm_page_free"))
		page_free_tracepoint = tracepoint;
}

static void set_free_watch(bool on)
{
	if (!page_free_tracepoint || on == watch_is_on)
		return;
	if (!(on ? tracepoint_probe_register(page_free_tracepoint, on_page_free, NULL) :
		   tracepoint_probe_unregister(page_free_tracepoint, on_page_free, NULL)))
		watch_is_on = on;
}

static void lose_redirect(int err)
{
	dev_notice(&vh_vdev()->dev,
		   "cannot redirect huge allocations (%pe): huge pages will be moved after the fact\n",
		   ERR_PTR(err));
	WRITE_ONCE(can_redirect, false);
}

bool vh_can_redirect(void)
{
	return READ_ONCE(can_redirect);
}

void vh_update_hooks(bool placing)
{
	bool active = placing && can_redirect;
	int err;

	if (vh_pool_count() || vh_census()->reserved)
		redirect_until = jiffies + REDIRECT_LINGER;
	err = vh_set_redirect(active && time_before(jiffies, redirect_until));
	if (err && can_redirect) {
		lose_redirect(err);
		vh_yield_all();
	}
	set_free_watch(active && vh_scarce());
}

int vh_hooks_init(void)
{
	int err;

	redirect_until = jiffies;
	if (watch_frees)
		for_each_kernel_tracepoint(find_page_free, NULL);

	can_redirect = redirect;
	err = redirect ? vh_redirect_init() : 0;
	if (err)
		lose_redirect(err);
	return 0;
}

void vh_hooks_exit(void)
{
	set_free_watch(false);
	tracepoint_synchronize_unregister();
	vh_redirect_exit();
}
