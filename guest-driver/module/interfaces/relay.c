// SPDX-License-Identifier: GPL-2.0-only
#include <linux/kfifo.h>

#include "frames/maps.h"
#include "frames/worker.h"
#include "interfaces/relay.h"

#define MESSAGE_SIZE sizeof(struct virtio_hugepage_msg)

/* Each queue has one reader and one writer, and so needs no lock. */
static struct kfifo_rec_ptr_2 from_host, to_host;
static DECLARE_WAIT_QUEUE_HEAD(changed);
/* A round handles one message at a time, so one buffer serves both directions. */
static struct virtio_hugepage_msg message;

static bool has_feature(unsigned int bit)
{
	return VH_RELAY_FEATURES & BIT_ULL(bit);
}

static struct virtio_hugepage_msg *receive(unsigned int *size)
{
	*size = kfifo_out(&from_host, &message, MESSAGE_SIZE);
	return *size ? &message : NULL;
}

static const char *done_with(struct virtio_hugepage_msg *msg)
{
	wake_up_interruptible(&changed);
	return NULL;
}

static struct virtio_hugepage_msg *spare_buffer(void)
{
	return kfifo_avail(&to_host) >= MESSAGE_SIZE ? &message : NULL;
}

static const char *send(struct virtio_hugepage_msg *msg, unsigned int size)
{
	kfifo_in(&to_host, msg, size);
	wake_up_interruptible(&changed);
	return NULL;
}

static void give_up(void)
{
	wake_up_interruptible(&changed);
}

static const struct vh_link relay_link = {
	.has_feature = has_feature,
	.receive = receive,
	.done_with = done_with,
	.spare_buffer = spare_buffer,
	.send = send,
	.give_up = give_up,
};

int vh_relay_start(void)
{
	if (kfifo_alloc(&from_host, VH_LINK_DEPTH * MESSAGE_SIZE, GFP_KERNEL) ||
	    kfifo_alloc(&to_host, VH_LINK_DEPTH * MESSAGE_SIZE, GFP_KERNEL)) {
		vh_relay_stop();
		return -ENOMEM;
	}
	vh_use_link(&relay_link);
	return 0;
}

void vh_relay_stop(void)
{
	kfifo_free(&from_host);
	kfifo_free(&to_host);
	wake_up_interruptible(&changed);
}

ssize_t vh_relay_read(char __user *buffer, size_t size)
{
	unsigned int copied;
	int ret;

	if (vh_broken())
		return -EPROTO;
	if (size < MESSAGE_SIZE)
		return -EINVAL;
	if (kfifo_is_empty(&to_host))
		return -EAGAIN;
	ret = kfifo_to_user(&to_host, buffer, MESSAGE_SIZE, &copied);
	if (ret)
		return ret;
	vh_link_has_room();
	return copied;
}

ssize_t vh_relay_write(const char __user *buffer, size_t size)
{
	unsigned int copied;
	int ret;

	if (vh_broken())
		return -EPROTO;
	if (!size || size > MESSAGE_SIZE)
		return -EMSGSIZE;
	if (kfifo_avail(&from_host) < size)
		return -EAGAIN;
	ret = kfifo_from_user(&from_host, buffer, size, &copied);
	if (ret)
		return ret;
	vh_kick();
	return copied;
}

__poll_t vh_relay_poll(struct file *file, poll_table *wait)
{
	poll_wait(file, &changed, wait);
	if (vh_broken())
		return EPOLLERR;
	return (kfifo_is_empty(&to_host) ? 0 : EPOLLIN | EPOLLRDNORM) |
	       (kfifo_avail(&from_host) < MESSAGE_SIZE ? 0 : EPOLLOUT | EPOLLWRNORM);
}
