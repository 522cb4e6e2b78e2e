// SPDX-License-Identifier: GPL-2.0-only
#include <linux/irq_work.h>
#include <linux/oom.h>
#include <linux/shrinker.h>
#include <linux/swap.h>

#include "allocator/watermark.h"
#include "allocator/yield.h"
#include "frames/instance.h"
#include "frames/pool.h"
#include "frames/worker.h"
#include "options/reservation.h"

/* While huge pages wait for them, only an OOM gets these frames. */
#define FLOOR_FRAMES		16UL
#define FLOOR_RAM_DIVISOR	64

static struct shrinker *pool_shrinker;
static unsigned long pressure_until;
/* See on_oom(). */
static bool wants_drain;
static bool keeps_floor;

bool vh_under_pressure(void)
{
	return !vh_is_due(READ_ONCE(pressure_until));
}

/* Reservations are released last, because a fault may still turn a booked frame into one. */
unsigned long vh_yield_all(void)
{
	unsigned long pages = 0;
	int nid;

	for_each_node(nid) {
		pages += vh_pool_release_some(nid, ULONG_MAX) * VH_FRAME_PAGES;
		pages += vh_reservations_release(nid, ULONG_MAX);
	}
	return pages;
}

static void note_pressure(unsigned long pages)
{
	WRITE_ONCE(pressure_until, jiffies + VH_LINGER);
	vh_count_many(VH_YIELDS, DIV_ROUND_UP(pages, VH_FRAME_PAGES));
	if (pages)
		vh_kick_later();
}

void vh_yield_range(unsigned long pfn, unsigned long end_pfn)
{
	for (pfn = round_down(pfn, VH_FRAME_PAGES); pfn < end_pfn; pfn += VH_FRAME_PAGES) {
		struct vh_frame *frame = vh_frame_find(pfn >> VH_FRAME_ORDER);

		if (frame && vh_frame_booked(frame))
			note_pressure(vh_pool_release(frame) * VH_FRAME_PAGES);
		if (frame && vh_frame_reserved(frame))
			note_pressure(vh_reservation_release(frame));
	}
}

static unsigned long above_floor(int nid)
{
	unsigned long count = vh_pool_count_on(nid);
	unsigned long node_frames = node_present_pages(nid) / VH_FRAME_PAGES;

	if (!READ_ONCE(keeps_floor))
		return count;
	return count - min3(count, FLOOR_FRAMES, node_frames / FLOOR_RAM_DIVISOR);
}

void vh_keep_floor(bool keep)
{
	WRITE_ONCE(keeps_floor, keep);
}

static bool must_yield(int nid)
{
	return (above_floor(nid) || vh_reservations_on(nid)) && vh_node_runs_short(nid);
}

static void relieve_nodes(struct work_struct *work)
{
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		while (must_yield(nid))
			note_pressure(above_floor(nid) ? vh_pool_release_some(nid, 1) * VH_FRAME_PAGES :
							 vh_reservations_release(nid, 1));
	}
}

static DECLARE_WORK(relief_work, relieve_nodes);

static void queue_relief(struct irq_work *work)
{
	vh_queue_work(&relief_work);
}

static DEFINE_IRQ_WORK(relief_irq_work, queue_relief);

void vh_yield_if_short(int nid)
{
	if (!work_pending(&relief_work) && must_yield(nid))
		irq_work_queue(&relief_irq_work);
}

static bool owes_drain(void)
{
	return READ_ONCE(wants_drain) && !current_is_kswapd();
}

static unsigned long count_frames(struct shrinker *shrinker, struct shrink_control *sc)
{
	/* Reclaim asks for half of the count at most. */
	return above_floor(sc->nid) + vh_reservations_on(sc->nid) + 2 * owes_drain();
}

/* Whole frames go first: they can be booked again, and a reservation cannot be mended. */
static unsigned long shrink_frames(struct shrinker *shrinker, struct shrink_control *sc)
{
	unsigned long most = min(sc->nr_to_scan, above_floor(sc->nid));
	unsigned long frames = vh_pool_release_some(sc->nid, most);
	unsigned long pages = frames * VH_FRAME_PAGES +
			      vh_reservations_release(sc->nid, sc->nr_to_scan - frames);

	note_pressure(pages);
	mm_account_reclaimed_pages(pages);
	if (owes_drain()) {
		WRITE_ONCE(wants_drain, false);
		mm_account_reclaimed_pages(1);
	}
	return DIV_ROUND_UP(pages, VH_FRAME_PAGES) ?: SHRINK_STOP;
}

/*
 * Frames that we gave back may lie on per-CPU lists, where base pages cannot come from.
 * The allocator drains those only after a direct reclaim that made progress. So before
 * anything is killed, ask for one more try, in which the shrinker reports some.
 */
static int on_oom(struct notifier_block *nb, unsigned long unused, void *freed_pages)
{
	unsigned long pages = vh_yield_all();

	note_pressure(pages);
	if (!pages && vh_pool_has_released()) {
		WRITE_ONCE(wants_drain, true);
		pages = 1;
	}
	*(unsigned long *)freed_pages += pages;
	return NOTIFY_OK;
}

static struct notifier_block oom_nb = { .notifier_call = on_oom };

int vh_yield_init(void)
{
	int ret;

	pressure_until = jiffies;
	wants_drain = false;
	keeps_floor = false;
	pool_shrinker = shrinker_alloc(SHRINKER_NUMA_AWARE, "virtio-hugepage");
	if (!pool_shrinker)
		return -ENOMEM;
	pool_shrinker->count_objects = count_frames;
	pool_shrinker->scan_objects = shrink_frames;
	/* Free memory should go before anything that holds data. */
	pool_shrinker->seeks = 0;
	pool_shrinker->batch = 1;
	ret = vh_shrinker_register(pool_shrinker);
	if (ret) {
		shrinker_free(pool_shrinker);
		return ret;
	}
	register_oom_notifier(&oom_nb);
	return 0;
}

void vh_yield_exit(void)
{
	irq_work_sync(&relief_irq_work);
	cancel_work_sync(&relief_work);
	vh_yield_all();
	unregister_oom_notifier(&oom_nb);
	shrinker_free(pool_shrinker);
}
