// SPDX-License-Identifier: GPL-2.0-only
#include <linux/scatterlist.h>
#include <linux/slab.h>
#include <linux/virtio_config.h>

#include "frames/maps.h"
#include "frames/worker.h"
#include "interfaces/queues.h"

static struct {
	struct virtio_device *vdev;
	struct virtqueue *vqs[VIRTIO_HUGEPAGE_VQ_MAX];
	struct virtio_hugepage_msg *buffers[VIRTIO_HUGEPAGE_VQ_MAX][VH_LINK_DEPTH];
	/* The guest queue's buffers that the device has never had */
	struct virtio_hugepage_msg *spare[VH_LINK_DEPTH];
	unsigned int nr_spare;
	atomic_t config_changed;
	bool exist;
} queues;

void vh_config_changed(struct virtio_device *vdev)
{
	atomic_set(&queues.config_changed, 1);
	vh_kick();
}

static void host_map_arrived(struct virtqueue *vq)
{
	vh_kick();
}

static void guest_map_taken(struct virtqueue *vq)
{
	vh_link_has_room();
}

static bool has_feature(unsigned int bit)
{
	return virtio_has_feature(queues.vdev, bit);
}

static struct virtio_hugepage_msg *receive(unsigned int *size)
{
	return virtqueue_get_buf(queues.vqs[VIRTIO_HUGEPAGE_VQ_HOST], size);
}

static int offer_buffer(struct virtio_hugepage_msg *msg)
{
	struct scatterlist sg;

	sg_init_one(&sg, msg, sizeof(*msg));
	return virtqueue_add_inbuf(queues.vqs[VIRTIO_HUGEPAGE_VQ_HOST], &sg, 1, msg, GFP_KERNEL);
}

static const char *done_with(struct virtio_hugepage_msg *msg)
{
	if (offer_buffer(msg))
		return "the host queue takes no buffer";
	virtqueue_kick(queues.vqs[VIRTIO_HUGEPAGE_VQ_HOST]);
	return NULL;
}

static struct virtio_hugepage_msg *spare_buffer(void)
{
	unsigned int size;

	if (queues.nr_spare)
		return queues.spare[--queues.nr_spare];
	return virtqueue_get_buf(queues.vqs[VIRTIO_HUGEPAGE_VQ_GUEST], &size);
}

static const char *send(struct virtio_hugepage_msg *msg, unsigned int size)
{
	struct virtqueue *vq = queues.vqs[VIRTIO_HUGEPAGE_VQ_GUEST];
	struct scatterlist sg;

	sg_init_one(&sg, msg, size);
	if (virtqueue_add_outbuf(vq, &sg, 1, msg, GFP_KERNEL))
		return "the guest queue takes no buffer";
	virtqueue_kick(vq);
	return NULL;
}

/* To those who use it, a broken queue looks like an empty one. */
static const char *fault(void)
{
	if (virtqueue_is_broken(queues.vqs[VIRTIO_HUGEPAGE_VQ_HOST]) ||
	    virtqueue_is_broken(queues.vqs[VIRTIO_HUGEPAGE_VQ_GUEST]))
		return "a queue is broken";
	if (atomic_xchg(&queues.config_changed, 0) &&
	    (queues.vdev->config->get_status(queues.vdev) & VIRTIO_CONFIG_S_NEEDS_RESET))
		return "it needs a reset";
	return NULL;
}

static void give_up(void)
{
	virtio_add_status(queues.vdev, VIRTIO_CONFIG_S_FAILED);
}

static const struct vh_link queues_link = {
	.has_feature = has_feature,
	.receive = receive,
	.done_with = done_with,
	.spare_buffer = spare_buffer,
	.send = send,
	.fault = fault,
	.give_up = give_up,
};

int vh_queues_start(struct virtio_device *vdev)
{
	struct virtqueue_info info[VIRTIO_HUGEPAGE_VQ_MAX] = {
		[VIRTIO_HUGEPAGE_VQ_HOST] = { "host-map", host_map_arrived },
		[VIRTIO_HUGEPAGE_VQ_GUEST] = { "guest-map", guest_map_taken },
	};
	unsigned int queue, i;
	int ret;

	ret = virtio_find_vqs(vdev, VIRTIO_HUGEPAGE_VQ_MAX, queues.vqs, info, NULL);
	if (ret)
		return ret;
	queues.exist = true;
	queues.vdev = vdev;
	vh_use_link(&queues_link);

	for (queue = 0; queue < VIRTIO_HUGEPAGE_VQ_MAX; queue++) {
		unsigned int size = virtqueue_get_vring_size(queues.vqs[queue]);

		for (i = 0; i < size && i < VH_LINK_DEPTH && !ret; i++) {
			struct virtio_hugepage_msg *msg = kzalloc(sizeof(*msg), GFP_KERNEL);

			queues.buffers[queue][i] = msg;
			if (!msg)
				ret = -ENOMEM;
			else if (queue == VIRTIO_HUGEPAGE_VQ_HOST)
				ret = offer_buffer(msg);
			else
				queues.spare[queues.nr_spare++] = msg;
		}
	}
	if (ret) {
		vh_queues_stop(vdev);
		return ret;
	}
	virtio_device_ready(vdev);
	virtqueue_kick(queues.vqs[VIRTIO_HUGEPAGE_VQ_HOST]);
	return 0;
}

void vh_queues_stop(struct virtio_device *vdev)
{
	unsigned int queue, i;

	virtio_reset_device(vdev);
	/* A resume that failed has left no queues. */
	if (!queues.exist)
		return;
	queues.exist = false;
	for (queue = 0; queue < VIRTIO_HUGEPAGE_VQ_MAX; queue++) {
		while (virtqueue_detach_unused_buf(queues.vqs[queue]))
			;
		for (i = 0; i < VH_LINK_DEPTH; i++) {
			kfree(queues.buffers[queue][i]);
			queues.buffers[queue][i] = NULL;
		}
	}
	queues.nr_spare = 0;
	vdev->config->del_vqs(vdev);
}
