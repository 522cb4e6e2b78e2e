// SPDX-License-Identifier: GPL-2.0-only
/* How allocations reach the pool on a kernel with our series. Others use redirect.c. */
#include "allocator/redirect.h"
#include "frames/pool.h"
#include "options/offsets.h"
#include "options/reservation.h"

#ifdef VH_HAVE_PAGE_SOURCE

#include <linux/page_source.h>

static bool source_is_on;

static struct page *offer_huge(int nid)
{
	return vh_place_huge(nid);
}

static struct page *offer_base(struct vm_area_struct *vma, unsigned long addr)
{
	return vh_place_base(vma, addr);
}

static struct page *give_up(unsigned long pfn)
{
	return vh_pool_is_open() ? vh_reservation_take_pfn(pfn) : NULL;
}

static const struct page_source source = {
	.huge = offer_huge,
	.base = offer_base,
	.take = give_up,
};

bool vh_redirect_is_on(void)
{
	return READ_ONCE(source_is_on);
}

int vh_set_redirect(bool on)
{
	int ret = 0;

	if (on && !source_is_on)
		ret = register_page_source(&source);
	else if (!on && source_is_on)
		unregister_page_source(&source);
	if (!ret)
		WRITE_ONCE(source_is_on, on);
	return ret;
}

int vh_redirect_init(void)
{
	return vh_set_redirect(true);
}

void vh_redirect_exit(void)
{
	vh_set_redirect(false);
}

#endif
