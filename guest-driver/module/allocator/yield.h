/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives booked frames and reservations back when somebody else needs the memory. */
#ifndef VIRTIO_HUGEPAGE_YIELD_H
#define VIRTIO_HUGEPAGE_YIELD_H

#include <linux/types.h>

int vh_yield_init(void);
void vh_yield_exit(void);

/* Returns the number of base pages. */
unsigned long vh_yield_all(void);
/* Somebody else needs these very pages. It does not sleep. */
void vh_yield_range(unsigned long pfn, unsigned long end_pfn);

/* Has frames given back soon, if the node runs short. It may be called under a zone's lock. */
void vh_yield_if_short(int nid);
/* Whether a few frames stay even then, because huge pages are waiting for them */
void vh_keep_floor(bool keep);

/* Whether memory was short a moment ago, so that nothing is to be booked ahead */
bool vh_under_pressure(void);

#endif
