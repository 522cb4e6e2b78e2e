/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A reservation is a booked frame that one range of a process fills page by page.
 * Whoever clears a page's bit owns that page, so a fault needs no lock.
 */
#ifndef VIRTIO_HUGEPAGE_RESERVATION_H
#define VIRTIO_HUGEPAGE_RESERVATION_H

#include "frames/frames.h"

/* Guards changes; readers use RCU. It is taken inside the allocator, before the pool's. */
extern raw_spinlock_t vh_reservation_lock;

int vh_reservations_init(void);
void vh_reservations_exit(void);
unsigned long vh_reservations_on(int nid);

struct vh_reservation *vh_reservation_alloc(u64 space, unsigned long range);
void vh_reservation_open(struct vh_reservation *reservation, struct page *head);
struct vh_reservation *vh_reservation_find(u64 space, unsigned long range);
int vh_reservation_nid(const struct vh_reservation *reservation);
struct page *vh_reservation_take(struct vh_reservation *reservation, unsigned int index);
struct page *vh_reservation_take_pfn(unsigned long pfn);
unsigned int vh_reservation_unused(struct vh_frame *frame);
unsigned long vh_reservation_release(struct vh_frame *frame);
unsigned long vh_reservations_release(int nid, unsigned long most);

/* Ends the reservations that are used up, deserted or unused for @timeout jiffies. */
void vh_expire_reservations(unsigned long timeout);
/* On all nodes: the reservations, and their unused pages as of that call */
unsigned long vh_reservation_count(void);
unsigned long vh_reserved_pages(void);

#endif
