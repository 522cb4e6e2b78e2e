/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The messages of virtio_hugepage.h over a serial port, for a VM without the
 * device. docs/reference/port-protocol.md has the rules.
 */
#ifndef VIRTIO_HUGEPAGE_PORT_H
#define VIRTIO_HUGEPAGE_PORT_H

#include <linux/types.h>

#define VH_PORT_NAME		"org.virtio-hugepage.0"
/* Changes only if old peers must refuse. Additions take a type or a feature bit. */
#define VH_PORT_VERSION		1

/* A packet is this character, its bytes in base64, and a newline. */
#define VH_PORT_START		'>'

#define VH_PORT_HELLO		1 /* from the guest, with struct vh_port_hello */
#define VH_PORT_MESSAGE		2 /* with struct virtio_hugepage_msg */
#define VH_PORT_ALIVE		3 /* from the guest */
#define VH_PORT_END		4
#define VH_PORT_PING		5 /* from the host, which expects ALIVE */

/* The guest's interval for ALIVE, before and after the session's first PING */
#define VH_PORT_ALIVE_MS	2000
#define VH_PORT_PINGED_ALIVE_MS	60000
#define VH_PORT_SILENCE_MS	10000

struct vh_port_header {
	__le16 version;
	__le16 type;
	__le32 sequence; /* from 0, in each session and direction */
	__le64 session; /* the guest's random choice, but not 0 */
};

struct vh_port_hello {
	__le64 features;
	__le32 frame_shift;
	__le32 reserved;
};

#endif
