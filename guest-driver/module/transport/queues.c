// SPDX-License-Identifier: GPL-2.0-only
#include <linux/scatterlist.h>
#include <linux/slab.h>
#include <linux/virtio_config.h>

#include "base/instance.h"
#include "base/trace.h"
#include "base/worker.h"
#include "pool/pool.h"
#include "transport/queues.h"

#define MAX_FRAME (1ULL << (MAX_PHYSMEM_BITS - HPAGE_PMD_SHIFT))
/* No state has this value, so the frame is sent whatever it holds. */
#define NOT_TOLD 0xff
#define QUEUE_BUFFERS 8

static struct {
	struct virtqueue *vqs[VIRTIO_HUGEPAGE_VQ_MAX];
	struct virtio_hugepage_msg *buffers[VIRTIO_HUGEPAGE_VQ_MAX][QUEUE_BUFFERS];
	/* The guest queue's buffers that the device has never had */
	struct virtio_hugepage_msg *spare[QUEUE_BUFFERS];
	unsigned int nr_spare;
	atomic_t config_changed;
	bool has_queues;
	/* A part of the guest map waits for a buffer. */
	bool report_pending;
	bool host_known;
	bool host_promoting;
	bool host_wants_heat;
	bool broken;
} transport;

bool vh_broken(void)
{
	return READ_ONCE(transport.broken);
}

bool vh_host_known(void)
{
	return transport.host_known;
}

bool vh_host_promoting(void)
{
	return READ_ONCE(transport.host_promoting);
}

bool vh_host_wants_heat(void)
{
	return transport.host_wants_heat;
}

int vh_transport_init(void)
{
	memset(&transport, 0, sizeof(transport));
	return 0;
}

void vh_config_changed(struct virtio_device *vdev)
{
	atomic_set(&transport.config_changed, 1);
	vh_kick();
}

static size_t message_size(u32 nr_runs)
{
	return sizeof(struct virtio_hugepage_header) +
	       nr_runs * sizeof(struct virtio_hugepage_run);
}

static void host_map_arrived(struct virtqueue *vq)
{
	vh_kick();
}

static void guest_map_taken(struct virtqueue *vq)
{
	if (READ_ONCE(transport.report_pending))
		vh_kick();
}

static void set_broken(const char *why)
{
	WRITE_ONCE(transport.broken, true);
	/* A shutdown breaks the queues on purpose. */
	if (system_state > SYSTEM_RUNNING)
		return;
	dev_err(&vh_vdev()->dev, "giving up on the device: %s\n", why);
	/* Or the host would go on acting on our last map. */
	virtio_add_status(vh_vdev(), VIRTIO_CONFIG_S_FAILED);
}

/* To those who use it, a broken queue looks like an empty one. */
static void check_device(void)
{
	struct virtio_device *vdev = vh_vdev();

	if (transport.broken)
		return;
	if (virtqueue_is_broken(transport.vqs[VIRTIO_HUGEPAGE_VQ_HOST]) ||
	    virtqueue_is_broken(transport.vqs[VIRTIO_HUGEPAGE_VQ_GUEST]))
		set_broken("a queue is broken");
	else if (atomic_xchg(&transport.config_changed, 0) &&
		 (vdev->config->get_status(vdev) & VIRTIO_CONFIG_S_NEEDS_RESET))
		set_broken("it needs a reset");
}

static int offer_buffer(struct virtio_hugepage_msg *msg)
{
	struct scatterlist sg;

	sg_init_one(&sg, msg, sizeof(*msg));
	return virtqueue_add_inbuf(transport.vqs[VIRTIO_HUGEPAGE_VQ_HOST], &sg, 1, msg, GFP_KERNEL);
}

int vh_queues_start(void)
{
	struct virtqueue_info info[VIRTIO_HUGEPAGE_VQ_MAX] = {
		[VIRTIO_HUGEPAGE_VQ_HOST] = { "host-map", host_map_arrived },
		[VIRTIO_HUGEPAGE_VQ_GUEST] = { "guest-map", guest_map_taken },
	};
	unsigned int queue, i;
	int ret;

	ret = virtio_find_vqs(vh_vdev(), VIRTIO_HUGEPAGE_VQ_MAX, transport.vqs, info, NULL);
	if (ret)
		return ret;
	transport.has_queues = true;

	for (queue = 0; queue < VIRTIO_HUGEPAGE_VQ_MAX; queue++) {
		unsigned int size = virtqueue_get_vring_size(transport.vqs[queue]);

		for (i = 0; i < size && i < QUEUE_BUFFERS && !ret; i++) {
			struct virtio_hugepage_msg *msg = kzalloc(sizeof(*msg), GFP_KERNEL);

			transport.buffers[queue][i] = msg;
			if (!msg)
				ret = -ENOMEM;
			else if (queue == VIRTIO_HUGEPAGE_VQ_HOST)
				ret = offer_buffer(msg);
			else
				transport.spare[transport.nr_spare++] = msg;
		}
	}
	if (ret) {
		vh_queues_stop();
		return ret;
	}
	virtio_device_ready(vh_vdev());
	virtqueue_kick(transport.vqs[VIRTIO_HUGEPAGE_VQ_HOST]);
	return 0;
}

void vh_queues_stop(void)
{
	unsigned int queue, i;

	virtio_reset_device(vh_vdev());
	/* A resume that failed has left no queues. */
	if (!transport.has_queues)
		return;
	transport.has_queues = false;
	for (queue = 0; queue < VIRTIO_HUGEPAGE_VQ_MAX; queue++) {
		while (virtqueue_detach_unused_buf(transport.vqs[queue]))
			;
		for (i = 0; i < QUEUE_BUFFERS; i++) {
			kfree(transport.buffers[queue][i]);
			transport.buffers[queue][i] = NULL;
		}
	}
	transport.nr_spare = 0;
	transport.host_known = false;
	vh_vdev()->config->del_vqs(vh_vdev());
}

static void set_host_state(struct vh_frame *frame, u8 state)
{
	if (state > VIRTIO_HUGEPAGE_HOST_HUGE)
		state = VIRTIO_HUGEPAGE_HOST_BASE;
	if (frame->host == state)
		return;
	frame->host = state;
	vh_pool_refile(frame);
}

static void restart_maps(void)
{
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		set_host_state(frame, VIRTIO_HUGEPAGE_HOST_UNBACKED);
		/* What we sent just before we heard of the reset may still count. */
		if (frame->told_state || frame->told_heat)
			frame->told_state = NOT_TOLD;
	}
	transport.host_known = true;
}

/* Returns what is wrong with the message, or NULL. */
static const char *apply_message(const struct virtio_hugepage_msg *msg, unsigned int size)
{
	u32 nr_runs = le32_to_cpu(READ_ONCE(msg->header.nr_runs)), i;
	u16 flags = le16_to_cpu(msg->header.flags);
	u64 end = 0;

	if (size < message_size(0))
		return "a message has no header";
	if (le16_to_cpu(msg->header.type) != VIRTIO_HUGEPAGE_MSG_MAP)
		return NULL;
	if (nr_runs > VIRTIO_HUGEPAGE_MAX_RUNS || size < message_size(nr_runs))
		return "a message has too many runs";

	trace_virtio_hugepage_host_map(nr_runs, flags);
	if (flags & VIRTIO_HUGEPAGE_MAP_F_RESET)
		restart_maps();
	transport.host_promoting = flags & VIRTIO_HUGEPAGE_MAP_F_PROMOTING;
	transport.host_wants_heat =
		virtio_has_feature(vh_vdev(), VIRTIO_HUGEPAGE_F_HEAT) &&
		!(virtio_has_feature(vh_vdev(), VIRTIO_HUGEPAGE_F_HEAT_ON_DEMAND) &&
		  flags & VIRTIO_HUGEPAGE_MAP_F_NO_HEAT);

	for (i = 0; i < nr_runs; i++) {
		u64 number = le64_to_cpu(READ_ONCE(msg->runs[i].first));

		if (number < end || number >= MAX_FRAME)
			return "a run is out of order or out of range";
		end = min(number + le32_to_cpu(msg->runs[i].count), MAX_FRAME);
		for (; number < end; number++) {
			struct vh_frame *frame = vh_frame_get(number);

			if (!frame)
				return "no memory for its host map";
			set_host_state(frame, msg->runs[i].state);
			cond_resched();
		}
	}
	return NULL;
}

void vh_receive_host_map(void)
{
	struct virtqueue *vq = transport.vqs[VIRTIO_HUGEPAGE_VQ_HOST];
	struct virtio_hugepage_msg *msg;
	unsigned int taken, size;

	for (taken = 0; taken < QUEUE_BUFFERS && !transport.broken; taken++) {
		const char *problem;

		msg = virtqueue_get_buf(vq, &size);
		if (!msg)
			break;
		problem = apply_message(msg, size);
		if (problem)
			set_broken(problem);
		else if (offer_buffer(msg))
			set_broken("the host queue takes no buffer");
	}
	if (taken)
		virtqueue_kick(vq);
	if (taken == QUEUE_BUFFERS)
		vh_kick();
	check_device();
}

static void submit(struct virtio_hugepage_msg *msg, u32 nr_runs)
{
	struct virtqueue *vq = transport.vqs[VIRTIO_HUGEPAGE_VQ_GUEST];
	struct scatterlist sg;

	msg->header = (struct virtio_hugepage_header){
		.type = cpu_to_le16(VIRTIO_HUGEPAGE_MSG_MAP),
		.nr_runs = cpu_to_le32(nr_runs),
	};
	sg_init_one(&sg, msg, message_size(nr_runs));
	if (virtqueue_add_outbuf(vq, &sg, 1, msg, GFP_KERNEL))
		set_broken("the guest queue takes no buffer");
	else
		virtqueue_kick(vq);
	trace_virtio_hugepage_guest_map(nr_runs, 0);
}

/* Never waits for the device: returns NULL if it holds all the buffers. */
static struct virtio_hugepage_msg *spare_buffer(void)
{
	unsigned int size;

	if (transport.nr_spare)
		return transport.spare[--transport.nr_spare];
	return virtqueue_get_buf(transport.vqs[VIRTIO_HUGEPAGE_VQ_GUEST], &size);
}

static bool extend_run(struct virtio_hugepage_run *run, u64 number, u8 state, u8 heat)
{
	u32 count = le32_to_cpu(run->count);

	if (le64_to_cpu(run->first) + count != number || run->state != state ||
	    run->heat != heat)
		return false;
	run->count = cpu_to_le32(count + 1);
	return true;
}

void vh_send_guest_map(u8 (*heat_of)(const struct vh_frame *frame))
{
	bool with_heat = virtio_has_feature(vh_vdev(), VIRTIO_HUGEPAGE_F_HEAT);
	struct virtio_hugepage_msg *msg = NULL;
	struct vh_frame *frame;
	u32 nr_runs = 0;

	WRITE_ONCE(transport.report_pending, false);
	vh_for_each_frame(frame) {
		u8 heat = with_heat ? heat_of(frame) : VIRTIO_HUGEPAGE_HEAT_UNKNOWN;
		u64 number = frame->pfn >> VH_FRAME_ORDER;

		if (frame->state == frame->told_state && heat == frame->told_heat)
			continue;

		if (!msg || !extend_run(&msg->runs[nr_runs - 1], number, frame->state, heat)) {
			if (nr_runs == VIRTIO_HUGEPAGE_MAX_RUNS) {
				submit(msg, nr_runs);
				msg = NULL;
				nr_runs = 0;
			}
			if (!msg && !transport.broken)
				msg = spare_buffer();
			if (!msg) {
				WRITE_ONCE(transport.report_pending, true);
				return;
			}
			msg->runs[nr_runs++] = (struct virtio_hugepage_run){
				.first = cpu_to_le64(number),
				.count = cpu_to_le32(1),
				.state = frame->state,
				.heat = heat,
			};
		}
		frame->told_state = frame->state;
		frame->told_heat = heat;
	}
	if (msg)
		submit(msg, nr_runs);
}
