// SPDX-License-Identifier: GPL-2.0-only
#include <linux/device.h>

#include "allocator/hooks.h"
#include "allocator/redirect.h"
#include "frames/instance.h"
#include "frames/maps.h"
#include "frames/pool.h"
#include "frames/scan.h"
#include "interfaces/sysfs.h"
#include "jobs/claim.h"
#include "jobs/compact.h"
#include "options/reservation.h"
#include "options/timeout.h"

static ssize_t mode_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	if (!vh_can_claim())
		return sysfs_emit(buf, "report-only\n");
	if (!vh_can_redirect())
		return sysfs_emit(buf, "fallback\n");
	return sysfs_emit(buf, "%s\n", __is_defined(VH_HAVE_PAGE_SOURCE) ? "native" : "redirect");
}
static DEVICE_ATTR_RO(mode);

static ssize_t collapse_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", VH_COLLAPSES_IN_PLACE ? "in-place" : "copy");
}
static DEVICE_ATTR_RO(collapse);

static ssize_t state_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	if (vh_broken())
		return sysfs_emit(buf, "broken\n");
	return sysfs_emit(buf, "%s\n", vh_scarce() ? "scarce" : "healthy");
}
static DEVICE_ATTR_RO(state);

static ssize_t level_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	static const char *const names[] = { "ample", "saving", "short" };

	return sysfs_emit(buf, "%s\n", names[vh_host_level()]);
}
static DEVICE_ATTR_RO(level);

static ssize_t timeout_signal_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	static const char * const names[] = {
		[VH_SIGNAL_NONE] = "none",
		[VH_SIGNAL_COVERAGE] = "coverage",
		[VH_SIGNAL_TLB_MISSES] = "tlb-misses",
	};

	return sysfs_emit(buf, "%s\n", names[vh_timeout_signal()]);
}
static DEVICE_ATTR_RO(timeout_signal);

#define FIGURE_ATTR(name, value)						\
static ssize_t name##_show(struct device *dev, struct device_attribute *attr,	\
			   char *buf)						\
{										\
	return sysfs_emit(buf, "%lu\n", (unsigned long)(value));		\
}										\
static DEVICE_ATTR_RO(name)

FIGURE_ATTR(hooked, vh_redirect_is_on());
FIGURE_ATTR(rounds, vh_events(VH_ROUNDS));
FIGURE_ATTR(frames, READ_ONCE(vh_census()->frames));
FIGURE_ATTR(host_huge, READ_ONCE(vh_census()->host_huge));
FIGURE_ATTR(guest_huge, READ_ONCE(vh_census()->guest_huge));
FIGURE_ATTR(aligned, READ_ONCE(vh_census()->aligned));
FIGURE_ATTR(booked, vh_pool_count());
FIGURE_ATTR(filling, vh_reservation_count());
FIGURE_ATTR(unfilled_pages, vh_reserved_pages());
FIGURE_ATTR(parcels, vh_events(VH_RESERVATIONS));
FIGURE_ATTR(bookings, vh_events(VH_BOOKINGS));
FIGURE_ATTR(placements, vh_events(VH_PLACEMENTS));
FIGURE_ATTR(expiries, vh_events(VH_EXPIRIES));
FIGURE_ATTR(yields, vh_events(VH_YIELDS));
FIGURE_ATTR(realignments, vh_events(VH_REALIGNMENTS));
FIGURE_ATTR(compactions, vh_events(VH_COMPACTIONS));
FIGURE_ATTR(recyclings, vh_events(VH_RECYCLINGS));
FIGURE_ATTR(packings, vh_events(VH_PACKINGS));
FIGURE_ATTR(gathered_pages, vh_events(VH_GATHERED_PAGES));
FIGURE_ATTR(compact_ms, vh_compact_ms());
FIGURE_ATTR(timeout_ms, vh_timeout_ms());

static struct attribute *vh_attrs[] = {
	&dev_attr_mode.attr,
	&dev_attr_collapse.attr,
	&dev_attr_state.attr,
	&dev_attr_level.attr,
	&dev_attr_hooked.attr,
	&dev_attr_rounds.attr,
	&dev_attr_frames.attr,
	&dev_attr_host_huge.attr,
	&dev_attr_guest_huge.attr,
	&dev_attr_aligned.attr,
	&dev_attr_booked.attr,
	&dev_attr_filling.attr,
	&dev_attr_unfilled_pages.attr,
	&dev_attr_parcels.attr,
	&dev_attr_bookings.attr,
	&dev_attr_placements.attr,
	&dev_attr_expiries.attr,
	&dev_attr_yields.attr,
	&dev_attr_realignments.attr,
	&dev_attr_compactions.attr,
	&dev_attr_recyclings.attr,
	&dev_attr_packings.attr,
	&dev_attr_gathered_pages.attr,
	&dev_attr_compact_ms.attr,
	&dev_attr_timeout_ms.attr,
	&dev_attr_timeout_signal.attr,
	NULL,
};

static const struct attribute_group vh_group = {
	.name = "hugepage",
	.attrs = vh_attrs,
};

const struct attribute_group *vh_sysfs_groups[] = { &vh_group, NULL };
