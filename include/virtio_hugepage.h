/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Virtio huge page device: the guest and the host exchange their maps of huge
 * pages, so that both can use one for the same frame of guest memory.
 *
 * Copyright The virtio-hugepage authors
 */
#ifndef _LINUX_VIRTIO_HUGEPAGE_H
#define _LINUX_VIRTIO_HUGEPAGE_H

#include <linux/types.h>

/* Not assigned by the virtio committee: a driver must check the magic. */
#define VIRTIO_ID_HUGEPAGE		57

#define VIRTIO_HUGEPAGE_MAGIC		0x47504856 /* "VHPG" */
/* Changes only if old drivers must refuse. Additions take a feature bit. */
#define VIRTIO_HUGEPAGE_VERSION		1

/* Feature bits */
#define VIRTIO_HUGEPAGE_F_HEAT		0 /* guest runs carry heat */
#define VIRTIO_HUGEPAGE_F_HEAT_ON_DEMAND 1 /* the device says when it needs heat */
#define VIRTIO_HUGEPAGE_F_LEVEL		2 /* the device says when it wants memory */

/* Queues */
#define VIRTIO_HUGEPAGE_VQ_HOST		0 /* the host map, to the driver */
#define VIRTIO_HUGEPAGE_VQ_GUEST	1 /* the guest map, to the device */
#define VIRTIO_HUGEPAGE_VQ_MAX		2

struct virtio_hugepage_config {
	__le32 magic;
	__le32 version;
	/* Bit n is set if the device can work with frames of 2^n bytes. */
	__le64 frame_sizes;
	/* The driver's choice of n. It is the only field the driver writes. */
	__le32 frame_shift;
	__le32 reserved;
};

/* State of a frame in the host map */
#define VIRTIO_HUGEPAGE_HOST_UNBACKED	0 /* no host memory yet, or not RAM */
#define VIRTIO_HUGEPAGE_HOST_BASE	1 /* not known to be a huge page */
#define VIRTIO_HUGEPAGE_HOST_HUGE	2

/* State of a frame in the guest map */
#define VIRTIO_HUGEPAGE_GUEST_BASE	0 /* none of the states below */
#define VIRTIO_HUGEPAGE_GUEST_FREE	1
#define VIRTIO_HUGEPAGE_GUEST_BOOKED	2 /* held for the next huge allocation */
#define VIRTIO_HUGEPAGE_GUEST_HUGE	3

/* Above COLD, heat grows with how lately and how often a frame was used. */
#define VIRTIO_HUGEPAGE_HEAT_UNKNOWN	0
#define VIRTIO_HUGEPAGE_HEAT_COLD	1
#define VIRTIO_HUGEPAGE_HEAT_MAX	255

/* Consecutive frames that are alike. */
struct virtio_hugepage_run {
	__le64 first; /* guest-physical address >> frame_shift */
	__le32 count;
	__u8 state;
	__u8 heat;
	__le16 reserved;
};

#define VIRTIO_HUGEPAGE_MSG_MAP		1

/* Host queue only: both maps start again from zero, before these runs. */
#define VIRTIO_HUGEPAGE_MAP_F_RESET	(1 << 0)
/* Host queue only: the device is making huge pages for guest-huge frames. */
#define VIRTIO_HUGEPAGE_MAP_F_PROMOTING	(1 << 1)
/* Host queue only, with F_HEAT_ON_DEMAND: the device has no use for heat now. */
#define VIRTIO_HUGEPAGE_MAP_F_NO_HEAT	(1 << 2)
/* Host queue only: a frame that is BASE gets a huge page once it is in use. */
#define VIRTIO_HUGEPAGE_MAP_F_AMPLE	(1 << 3)
/* Host queue only, with F_LEVEL: the host reclaims frames that are wholly cold. */
#define VIRTIO_HUGEPAGE_MAP_F_SAVING	(1 << 4)
/* Host queue only, with F_SAVING: the host needs memory now. */
#define VIRTIO_HUGEPAGE_MAP_F_SHORT	(1 << 5)

/* A message is at most 4 KiB. */
#define VIRTIO_HUGEPAGE_MAX_RUNS	255

struct virtio_hugepage_header {
	__le16 type;
	__le16 flags;
	__le32 nr_runs;
	__le64 reserved;
};

/* Only the first nr_runs runs are sent, ascending and without overlap. */
struct virtio_hugepage_msg {
	struct virtio_hugepage_header header;
	struct virtio_hugepage_run runs[VIRTIO_HUGEPAGE_MAX_RUNS];
};

#endif /* _LINUX_VIRTIO_HUGEPAGE_H */
