// SPDX-License-Identifier: GPL-2.0-only
/* The driver's state, in the device's "hugepage" directory. Counts are of frames. */
#include <linux/device.h>
#include <linux/sysfs.h>

#include "driver.h"

static struct virtio_hugepage *dev_to_vh(struct device *dev)
{
	return dev_to_virtio(dev)->priv;
}

static ssize_t mode_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	if (!READ_ONCE(dev_to_vh(dev)->can_redirect))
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
	struct virtio_hugepage *vh = dev_to_vh(dev);

	if (READ_ONCE(vh->broken))
		return sysfs_emit(buf, "broken\n");
	return sysfs_emit(buf, "%s\n", READ_ONCE(vh->scarce) ? "scarce" : "healthy");
}
static DEVICE_ATTR_RO(state);

static ssize_t timeout_signal_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	static const char * const names[] = {
		[VH_SIGNAL_NONE] = "none",
		[VH_SIGNAL_COVERAGE] = "coverage",
		[VH_SIGNAL_TLB_MISSES] = "tlb-misses",
	};

	return sysfs_emit(buf, "%s\n", names[READ_ONCE(dev_to_vh(dev)->timeout.signal)]);
}
static DEVICE_ATTR_RO(timeout_signal);

#define FIGURE_ATTR(name, value)						\
static ssize_t name##_show(struct device *dev, struct device_attribute *attr,	\
			   char *buf)						\
{										\
	struct virtio_hugepage *vh __maybe_unused = dev_to_vh(dev);		\
										\
	return sysfs_emit(buf, "%lu\n", (unsigned long)(value));		\
}										\
static DEVICE_ATTR_RO(name)

FIGURE_ATTR(hooked, vh_redirect_is_on());
FIGURE_ATTR(frames, READ_ONCE(vh->census.frames));
FIGURE_ATTR(host_huge, READ_ONCE(vh->census.host_huge));
FIGURE_ATTR(guest_huge, READ_ONCE(vh->census.guest_huge));
FIGURE_ATTR(aligned, READ_ONCE(vh->census.aligned));
FIGURE_ATTR(booked, READ_ONCE(vh->pool.count));
FIGURE_ATTR(filling, READ_ONCE(vh->census.parcels));
FIGURE_ATTR(unfilled_pages, READ_ONCE(vh->census.parcel_pages));
FIGURE_ATTR(parcels, atomic_long_read(&vh->events[VH_PARCELS]));
FIGURE_ATTR(bookings, atomic_long_read(&vh->events[VH_BOOKINGS]));
FIGURE_ATTR(placements, atomic_long_read(&vh->events[VH_PLACEMENTS]));
FIGURE_ATTR(expiries, atomic_long_read(&vh->events[VH_EXPIRIES]));
FIGURE_ATTR(yields, atomic_long_read(&vh->events[VH_YIELDS]));
FIGURE_ATTR(realignments, atomic_long_read(&vh->events[VH_REALIGNMENTS]));
FIGURE_ATTR(compactions, atomic_long_read(&vh->events[VH_COMPACTIONS]));
FIGURE_ATTR(recyclings, atomic_long_read(&vh->events[VH_RECYCLINGS]));
FIGURE_ATTR(compact_ms, READ_ONCE(vh->compaction.spent_ns) / NSEC_PER_MSEC);
FIGURE_ATTR(timeout_ms, READ_ONCE(vh->timeout.ms));

static struct attribute *vh_attrs[] = {
	&dev_attr_mode.attr,
	&dev_attr_collapse.attr,
	&dev_attr_state.attr,
	&dev_attr_hooked.attr,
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
