// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hashtable.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmstat.h>

#include "frames/instance.h"
#include "frames/trace.h"
#include "frames/worker.h"
#include "options/reservation.h"

#define HASH_ORDER 10

struct vh_reservation {
	struct hlist_node hash_link;
	u64 space;
	unsigned long range;
	struct vh_frame *frame;
	int nid;
	unsigned long used_at;
	DECLARE_BITMAP(unused, VH_FRAME_PAGES);
	/* In its node's list, the oldest first */
	struct list_head link;
	struct rcu_head rcu;
};

struct node_reservations {
	struct list_head list;
	unsigned long count;
};

DEFINE_RAW_SPINLOCK(vh_reservation_lock);
static struct node_reservations *nodes;
static unsigned long unused_pages;
static DEFINE_HASHTABLE(reservations, HASH_ORDER);

static u64 key_of(u64 space, unsigned long range)
{
	return (space << 32) + range;
}

static void account(int nid, long pages)
{
	mod_node_page_state(NODE_DATA(nid), NR_KERNEL_MISC_RECLAIMABLE, pages);
}

/* Call under RCU. */
struct vh_reservation *vh_reservation_find(u64 space, unsigned long range)
{
	struct vh_reservation *reservation;

	hash_for_each_possible_rcu(reservations, reservation, hash_link, key_of(space, range)) {
		if (reservation->space == space && reservation->range == range)
			return reservation;
	}
	return NULL;
}

int vh_reservation_nid(const struct vh_reservation *reservation)
{
	return reservation->nid;
}

/* Call under RCU. Returns NULL if the page is gone. */
struct page *vh_reservation_take(struct vh_reservation *reservation, unsigned int index)
{
	struct page *page = pfn_to_page(reservation->frame->pfn + index);

	if (!test_and_clear_bit(index, reservation->unused))
		return NULL;
	WRITE_ONCE(reservation->used_at, jiffies);
	account(reservation->nid, -1);
	if (!PageHWPoison(page))
		return page;
	/* This retires it. */
	__free_page(page);
	return NULL;
}

/* Call under RCU. */
struct page *vh_reservation_take_pfn(unsigned long pfn)
{
	struct vh_frame *frame = vh_frame_find(pfn >> VH_FRAME_ORDER);
	struct vh_reservation *reservation = frame ? rcu_dereference(frame->reservation) : NULL;

	return reservation ? vh_reservation_take(reservation, pfn - frame->pfn) : NULL;
}

unsigned int vh_reservation_unused(struct vh_frame *frame)
{
	struct vh_reservation *reservation;
	unsigned int pages;

	rcu_read_lock();
	reservation = rcu_dereference(frame->reservation);
	pages = reservation ? bitmap_weight(reservation->unused, VH_FRAME_PAGES) : 0;
	rcu_read_unlock();
	return pages;
}

/* The caller frees it with kfree(), unless vh_reservation_open() takes it. */
struct vh_reservation *vh_reservation_alloc(u64 space, unsigned long range)
{
	struct vh_reservation *reservation = kmalloc(sizeof(*reservation), GFP_NOWAIT | __GFP_NOWARN);

	if (reservation) {
		reservation->space = space;
		reservation->range = range;
		bitmap_fill(reservation->unused, VH_FRAME_PAGES);
	}
	return reservation;
}

/* Call with the reservation lock held. @head comes from the pool, and has been taken apart. */
void vh_reservation_open(struct vh_reservation *reservation, struct page *head)
{
	struct node_reservations *node = &nodes[page_to_nid(head)];

	reservation->frame = vh_frame_find(page_to_pfn(head) >> VH_FRAME_ORDER);
	reservation->nid = page_to_nid(head);
	reservation->used_at = jiffies;
	account(reservation->nid, VH_FRAME_PAGES);
	list_add_tail(&reservation->link, &node->list);
	WRITE_ONCE(node->count, node->count + 1);
	rcu_assign_pointer(reservation->frame->reservation, reservation);
	hash_add_rcu(reservations, &reservation->hash_link, key_of(reservation->space, reservation->range));
	vh_count(VH_RESERVATIONS);
	trace_virtio_hugepage_parcel(reservation->frame->pfn);
}

static void unlink_reservation(struct vh_reservation *reservation)
{
	struct node_reservations *node = &nodes[reservation->nid];

	hash_del_rcu(&reservation->hash_link);
	RCU_INIT_POINTER(reservation->frame->reservation, NULL);
	list_del(&reservation->link);
	WRITE_ONCE(node->count, node->count - 1);
}

/* Returns the number of pages that went back. */
static unsigned long close_reservation(struct vh_reservation *reservation)
{
	unsigned long index, freed = 0;

	if (!reservation)
		return 0;
	for_each_set_bit(index, reservation->unused, VH_FRAME_PAGES) {
		if (test_and_clear_bit(index, reservation->unused)) {
			__free_page(pfn_to_page(reservation->frame->pfn + index));
			freed++;
		}
	}
	account(reservation->nid, -freed);
	kfree_rcu(reservation, rcu);
	return freed;
}

/* Gives back the unused pages of a frame, and returns their number. It does not sleep. */
unsigned long vh_reservation_release(struct vh_frame *frame)
{
	struct vh_reservation *reservation;

	raw_spin_lock(&vh_reservation_lock);
	reservation = rcu_dereference_protected(frame->reservation, lockdep_is_held(&vh_reservation_lock));
	if (reservation)
		unlink_reservation(reservation);
	raw_spin_unlock(&vh_reservation_lock);
	return close_reservation(reservation);
}

/* The same for the oldest reservations of a node. Those that are used up do not count. */
unsigned long vh_reservations_release(int nid, unsigned long most)
{
	unsigned long freed = 0, pages;
	struct vh_reservation *reservation;

	while (most) {
		raw_spin_lock(&vh_reservation_lock);
		reservation = list_first_entry_or_null(&nodes[nid].list, struct vh_reservation,
						  link);
		if (reservation)
			unlink_reservation(reservation);
		raw_spin_unlock(&vh_reservation_lock);
		if (!reservation)
			break;
		pages = close_reservation(reservation);
		freed += pages;
		most -= pages > 0;
		cond_resched();
	}
	return freed;
}

/* The process has freed all that it took, or a collapse has copied it away. */
static bool is_deserted(struct vh_reservation *reservation)
{
	unsigned long index;

	for_each_clear_bit(index, reservation->unused, VH_FRAME_PAGES) {
		if (vh_page_has_user(pfn_to_page(reservation->frame->pfn + index)))
			return false;
	}
	return true;
}

/* The time-out runs from the last page that was taken. */
static void expire(struct vh_frame *frame, unsigned long timeout)
{
	struct vh_reservation *reservation;
	bool over;

	rcu_read_lock();
	reservation = rcu_dereference(frame->reservation);
	over = reservation && (time_after_eq(jiffies, READ_ONCE(reservation->used_at) + timeout) ||
			  bitmap_empty(reservation->unused, VH_FRAME_PAGES) ||
			  (!bitmap_full(reservation->unused, VH_FRAME_PAGES) && is_deserted(reservation)));
	rcu_read_unlock();
	if (over && vh_reservation_release(frame))
		vh_count(VH_EXPIRIES);
}

void vh_expire_reservations(unsigned long timeout)
{
	unsigned long pages = 0;
	struct vh_frame *frame;

	if (!vh_reservation_count())
		return;
	vh_for_each_frame(frame) {
		if (!vh_frame_reserved(frame))
			continue;
		expire(frame, timeout);
		pages += vh_reservation_unused(frame);
	}
	WRITE_ONCE(unused_pages, pages);
	/* Nothing tells us when a process deserts its reservation. */
	vh_round_at(jiffies + HZ);
}

unsigned long vh_reservation_count(void)
{
	unsigned long count = 0;
	int nid;

	for_each_node(nid)
		count += vh_reservations_on(nid);
	return count;
}

unsigned long vh_reserved_pages(void)
{
	return vh_reservation_count() ? READ_ONCE(unused_pages) : 0;
}

unsigned long vh_reservations_on(int nid)
{
	return READ_ONCE(nodes[nid].count);
}

int vh_reservations_init(void)
{
	int nid;

	nodes = kcalloc(nr_node_ids, sizeof(*nodes), GFP_KERNEL);
	if (!nodes)
		return -ENOMEM;
	for (nid = 0; nid < nr_node_ids; nid++)
		INIT_LIST_HEAD(&nodes[nid].list);
	return 0;
}

void vh_reservations_exit(void)
{
	kfree(nodes);
}
