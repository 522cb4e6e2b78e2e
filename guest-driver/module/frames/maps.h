/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The host map comes in over a link, and the guest map goes out. Both happen in
 * a round, under vh_lock().
 *
 * The host's map is first unknown, and known from the first reset message on. A
 * device that breaks the protocol is "broken", and is not listened to again.
 */
#ifndef VIRTIO_HUGEPAGE_MAPS_H
#define VIRTIO_HUGEPAGE_MAPS_H

#include "frames/census.h"
#include "frames/frames.h"

/* How many messages of full size a link holds in each direction */
#define VH_LINK_DEPTH 8

/* These operations never block. Those that return a string return an error message or NULL. */
struct vh_link {
	bool (*has_feature)(unsigned int bit);
	/* The host's next message, or NULL. It is ours until done_with(). */
	struct virtio_hugepage_msg *(*receive)(unsigned int *size);
	const char *(*done_with)(struct virtio_hugepage_msg *msg);
	/* A buffer for send(), or NULL until vh_link_has_room() */
	struct virtio_hugepage_msg *(*spare_buffer)(void);
	const char *(*send)(struct virtio_hugepage_msg *msg, unsigned int size);
	const char *(*fault)(void); /* optional */
	/* Tells the host, which would otherwise go on acting on our last map. */
	void (*give_up)(void);
};

/* Once for each device */
int vh_transport_init(void);
/* While the worker is stopped. The host's map is unknown again. */
void vh_use_link(const struct vh_link *link);
/* Any context may call this. */
void vh_link_has_room(void);

void vh_receive_host_map(void);
void vh_send_guest_map(u8 (*heat_of)(const struct vh_frame *frame));

bool vh_broken(void);
bool vh_host_known(void);
/* Whether the host makes huge pages for the frames that need them */
bool vh_host_promoting(void);
/* Whether BASE frames are no sign that the host lacks huge pages */
bool vh_host_ample(void);
bool vh_host_wants_heat(void);
enum vh_level vh_host_level(void);

#endif
