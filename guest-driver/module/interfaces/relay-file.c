// SPDX-License-Identifier: GPL-2.0-only
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "frames/frames.h"
#include "interfaces/ioctl.h"
#include "interfaces/parts.h"
#include "interfaces/relay-file.h"
#include "interfaces/relay.h"
#include "interfaces/round.h"
#include "interfaces/sysfs.h"
#include "virtio_hugepage_agent.h"

static struct miscdevice relay_device;
/* Guards @serving, and every call into relay.h */
static DEFINE_MUTEX(relay_lock);
/* The open file that stands for a device, or NULL */
static struct file *serving;

static int begin_serving(struct file *file)
{
	int ret = vh_parts_init(relay_device.this_device);

	if (ret)
		return ret;
	ret = vh_relay_start();
	if (ret)
		goto exit_parts;
	ret = device_add_groups(relay_device.this_device, vh_sysfs_groups);
	if (ret)
		goto stop_relay;
	vh_start_jobs();
	serving = file;
	return 0;

stop_relay:
	vh_relay_stop();
exit_parts:
	vh_parts_exit();
	return ret;
}

static void end_serving(void)
{
	serving = NULL;
	device_remove_groups(relay_device.this_device, vh_sysfs_groups);
	vh_stop_jobs();
	vh_relay_stop();
	vh_parts_exit();
}

int vh_take_over_from_relay(struct device *device)
{
	int ret;

	mutex_lock(&relay_lock);
	if (serving)
		end_serving();
	ret = vh_parts_init(device);
	mutex_unlock(&relay_lock);
	return ret;
}

static int relay_open(struct inode *inode, struct file *file)
{
	return vh_may_ask() ? stream_open(inode, file) : -EPERM;
}

static int relay_release(struct inode *inode, struct file *file)
{
	mutex_lock(&relay_lock);
	if (serving == file)
		end_serving();
	mutex_unlock(&relay_lock);
	return 0;
}

/* Not in open(), which runs under the lock that registering the agent's device takes */
static long relay_ioctl(struct file *file, unsigned int command, unsigned long arg)
{
	const struct vh_relay_driver driver = {
		.features = VH_RELAY_FEATURES,
		.frame_shift = HPAGE_PMD_SHIFT,
	};
	int ret;

	if (!vh_may_ask())
		return -EPERM;
	if (command != VH_RELAY_START)
		return -ENOTTY;
	if (copy_to_user((void __user *)arg, &driver, sizeof(driver)))
		return -EFAULT;
	mutex_lock(&relay_lock);
	ret = begin_serving(file);
	mutex_unlock(&relay_lock);
	return ret;
}

static ssize_t relay_read(struct file *file, char __user *buffer, size_t size, loff_t *offset)
{
	ssize_t ret;

	mutex_lock(&relay_lock);
	ret = serving == file ? vh_relay_read(buffer, size) : -ENODEV;
	mutex_unlock(&relay_lock);
	return ret;
}

static ssize_t relay_write(struct file *file, const char __user *buffer, size_t size,
			   loff_t *offset)
{
	ssize_t ret;

	mutex_lock(&relay_lock);
	ret = serving == file ? vh_relay_write(buffer, size) : -ENODEV;
	mutex_unlock(&relay_lock);
	return ret;
}

static __poll_t relay_poll(struct file *file, poll_table *wait)
{
	__poll_t events;

	mutex_lock(&relay_lock);
	events = serving == file ? vh_relay_poll(file, wait) : EPOLLERR;
	mutex_unlock(&relay_lock);
	return events;
}

static const struct file_operations relay_fops = {
	.owner = THIS_MODULE,
	.open = relay_open,
	.release = relay_release,
	.unlocked_ioctl = relay_ioctl,
	.read = relay_read,
	.write = relay_write,
	.poll = relay_poll,
};

int vh_relay_register(void)
{
	relay_device.minor = MISC_DYNAMIC_MINOR;
	relay_device.name = VH_RELAY_DEVICE;
	relay_device.fops = &relay_fops;
	relay_device.mode = 0600;
	return misc_register(&relay_device);
}

void vh_relay_unregister(void)
{
	misc_deregister(&relay_device);
}
