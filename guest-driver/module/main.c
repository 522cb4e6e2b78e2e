// SPDX-License-Identifier: GPL-2.0-only
/*
 * Virtio huge page driver: keeps the guest's huge pages on frames (aligned 2 MiB
 * of guest memory) that the host also backs with huge pages.
 *
 * While the host is "healthy", the driver only reports what each frame holds and how
 * hot it is. While host huge pages are "scarce", it books free host-huge frames into
 * a pool, and hands them to huge page allocations. A device that breaks the protocol
 * makes it "broken": it gives everything back and stops.
 *
 * Where the host has no such device, the agent relays the same messages over a serial
 * port, and its open file stands for the device (relay-file.c).
 *
 * There is one page allocator to hook, so there is one device, and each part keeps
 * its state to itself. A layer uses only those listed before it:
 *
 *   kernel/      differences between kernels, page table access, isolated CPUs
 *   frames/      the table of frames, its scan, the maps, the pool, the worker
 *   options/     matching offsets and the adaptive time-out, both off by default
 *   allocator/   the hooks in the page allocator, and giving memory back to it
 *   heat/        which frames are in use, and the surveys for the agent
 *   jobs/        booking, compaction, realigning and recycling
 *   sort/        the job that sorts pages, so that the host can have memory back
 *   interfaces/  the order of the jobs, the virtqueues, the relay, the agent and sysfs
 *
 * Two works run all jobs (frames/worker.h). The locks, outermost first:
 *
 *   vh_lock_memory()     keeps memory online; under vh_lock() it is only tried
 *   vh_lock()            the table of frames, and the jobs' state
 *   vh_reservation_lock  reservations; taken inside the page allocator
 *   the pool's lock      the lists of booked frames; likewise
 */
#include <linux/cc_platform.h>
#include <linux/crash_dump.h>
#include <linux/module.h>
#include <linux/virtio_config.h>

#include "allocator/hooks.h"
#include "allocator/hotplug.h"
#include "interfaces/parts.h"
#include "interfaces/queues.h"
#include "interfaces/relay-file.h"
#include "interfaces/round.h"
#include "interfaces/sysfs.h"
#include "virtio_hugepage.h"

static unsigned int virtio_id = VIRTIO_ID_HUGEPAGE;
module_param(virtio_id, uint, 0444);
MODULE_PARM_DESC(virtio_id, "The virtio device ID to bind to (default 57)");

/* The ID is not ours alone, so this runs before anything is written. */
static int vh_validate(struct virtio_device *vdev)
{
	u32 magic, version;

	if (!virtio_has_feature(vdev, VIRTIO_F_VERSION_1) || !vdev->config->get)
		return -ENODEV;
	virtio_cread_le(vdev, struct virtio_hugepage_config, magic, &magic);
	if (magic != VIRTIO_HUGEPAGE_MAGIC)
		return -ENODEV;
	virtio_cread_le(vdev, struct virtio_hugepage_config, version, &version);
	if (version != VIRTIO_HUGEPAGE_VERSION) {
		dev_err(&vdev->dev, "the device speaks version %u, we speak %u\n", version,
			VIRTIO_HUGEPAGE_VERSION);
		return -ENODEV;
	}
	return 0;
}

static int start_device(struct virtio_device *vdev)
{
	u32 frame_shift = HPAGE_PMD_SHIFT;
	u64 frame_sizes;
	int ret;

	/* Also if it is not on offer, so that the host can name the mismatch. */
	virtio_cwrite_le(vdev, struct virtio_hugepage_config, frame_shift, &frame_shift);
	virtio_cread_le(vdev, struct virtio_hugepage_config, frame_sizes, &frame_sizes);
	if (!(frame_sizes & HPAGE_PMD_SIZE)) {
		dev_err(&vdev->dev, "our huge pages have %#lx bytes, the host's %#llx\n",
			HPAGE_PMD_SIZE, frame_sizes);
		return -EOPNOTSUPP;
	}

	ret = vh_queues_start(vdev);
	if (!ret)
		vh_start_jobs();
	return ret;
}

static void stop_device(struct virtio_device *vdev)
{
	vh_stop_jobs();
	vh_queues_stop(vdev);
}

static int vh_probe(struct virtio_device *vdev)
{
	int ret = vh_take_over_from_relay(&vdev->dev);

	if (ret)
		return ret;
	ret = start_device(vdev);
	if (ret)
		vh_parts_exit();
	return ret;
}

static void vh_remove(struct virtio_device *vdev)
{
	stop_device(vdev);
	vh_parts_exit();
}

static int __maybe_unused vh_freeze(struct virtio_device *vdev)
{
	stop_device(vdev);
	return 0;
}

static int __maybe_unused vh_restore(struct virtio_device *vdev)
{
	/* A hibernated guest may wake up in another VM. */
	return vh_validate(vdev) ?: start_device(vdev);
}

static struct virtio_device_id id_table[] = {
	{ VIRTIO_ID_HUGEPAGE, VIRTIO_DEV_ANY_ID },
	{ 0 },
};
MODULE_DEVICE_TABLE(virtio, id_table);

static const unsigned int features[] = {
	VIRTIO_HUGEPAGE_F_HEAT,
	VIRTIO_HUGEPAGE_F_HEAT_ON_DEMAND,
	VIRTIO_HUGEPAGE_F_LEVEL,
};

static struct virtio_driver vh_driver = {
	.driver.name = KBUILD_MODNAME,
	.driver.dev_groups = vh_sysfs_groups,
	.id_table = id_table,
	.feature_table = features,
	.feature_table_size = ARRAY_SIZE(features),
	.validate = vh_validate,
	.probe = vh_probe,
	.remove = vh_remove,
	.config_changed = vh_config_changed,
#ifdef CONFIG_PM_SLEEP
	.freeze = vh_freeze,
	.restore = vh_restore,
#endif
};

static const char * __init reason_not_to_load(void)
{
	if (cc_platform_has(CC_ATTR_GUEST_MEM_ENCRYPT))
		return "a confidential guest must not tell its host which memory it uses";
	if (is_kdump_kernel())
		return "a kdump kernel has no memory to spare";
	return NULL;
}

static int __init vh_init(void)
{
	const char *reason = reason_not_to_load();
	int ret;

	if (reason) {
		pr_notice(KBUILD_MODNAME ": not loading: %s\n", reason);
		return -ENODEV;
	}

	id_table[0].device = virtio_id;
	ret = vh_hooks_load();
	if (ret)
		return ret;
	ret = vh_relay_register();
	if (ret)
		goto unload_hooks;
	ret = register_virtio_driver(&vh_driver);
	if (ret)
		goto unregister_relay;
	return 0;

unregister_relay:
	vh_relay_unregister();
unload_hooks:
	vh_hooks_unload();
	return ret;
}
module_init(vh_init);

static void __exit vh_exit(void)
{
	unregister_virtio_driver(&vh_driver);
	vh_relay_unregister();
	vh_hotplug_unload();
	vh_hooks_unload();
}
module_exit(vh_exit);

MODULE_DESCRIPTION("Virtio huge page driver");
MODULE_LICENSE("GPL");
