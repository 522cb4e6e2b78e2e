// SPDX-License-Identifier: GPL-2.0-only
/*
 * Virtio huge page driver: keeps the guest's huge pages on frames that the
 * host also backs with huge pages. This file has its life cycle and its worker.
 */
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/virtio_config.h>

#include "driver.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

static unsigned int virtio_id = VIRTIO_ID_HUGEPAGE;
module_param(virtio_id, uint, 0444);
MODULE_PARM_DESC(virtio_id, "The virtio device ID to bind to (default 57)");

#define ROUND_INTERVAL		HZ
#define MIN_REST		(HZ / 50)
/* Rounds rest this many times as long as their scan and their messages take. */
#define REST_FACTOR		20
/* Patching kernel text is slow: keep the redirect through a short lull. */
#define REDIRECT_LINGER		(10 * HZ)

static void set_running(struct virtio_hugepage *vh, bool running)
{
	unsigned long flags;

	spin_lock_irqsave(&vh->work_lock, flags);
	vh->running = running;
	spin_unlock_irqrestore(&vh->work_lock, flags);
}

static void queue_round(struct virtio_hugepage *vh, unsigned long when)
{
	unsigned long now = jiffies, flags;

	spin_lock_irqsave(&vh->work_lock, flags);
	if (vh->running)
		mod_delayed_work(vh->wq, &vh->work, time_after(when, now) ? when - now : 0);
	spin_unlock_irqrestore(&vh->work_lock, flags);
}

/* Asks for a round as soon as the quota allows. Any context may. */
void vh_kick(struct virtio_hugepage *vh)
{
	queue_round(vh, READ_ONCE(vh->rest_until));
}

static void kick_from_irq_work(struct irq_work *work)
{
	vh_kick(container_of(work, struct virtio_hugepage, kick_work));
}

/* Patching text takes the CPU hotplug lock, so not under hotplug_lock. */
static void update_hooks(struct virtio_hugepage *vh)
{
	bool active = (vh->scarce || vh->recycling) && !vh->broken && vh->can_redirect;
	int err;

	if (READ_ONCE(vh->pool.count) || vh->census.parcels)
		vh->redirect_until = jiffies + REDIRECT_LINGER;
	err = vh_set_redirect(active && time_before(jiffies, vh->redirect_until));
	if (err && vh->can_redirect) {
		vh_lose_redirect(vh, err);
		vh_pool_release_all(vh);
	}
	vh_set_free_watch(vh, active && vh->scarce);
}

/* Returns how long the scan took, and in @more whether work is left. */
static u64 tend_frames(struct virtio_hugepage *vh, bool *more)
{
	u64 start, took;

	guard(mutex)(&vh->hotplug_lock);
	if (vh->offlining || vh->hibernating)
		return 0;

	start = ktime_get_ns();
	vh_scan(vh);
	took = ktime_get_ns() - start;
	vh_update_recycling(vh);
	if (!vh->scarce && !vh->recycling) {
		vh_pool_release_all(vh);
		return took;
	}

	vh_expire_bookings(vh);
	*more = vh_book(vh);
	if (vh->recycling)
		*more |= vh_recycle(vh);
	if (vh->scarce) {
		if (!*more)
			*more = vh_compact(vh);
		if (vh_redirect_is_on() || !vh->can_redirect)
			*more |= vh_realign(vh);
		vh_list_runs(vh);
	}
	return took;
}

static void run_round(struct work_struct *work)
{
	struct virtio_hugepage *vh = container_of(work, struct virtio_hugepage, work.work);
	unsigned long rest, interval;
	bool more = false;
	u64 start, took;

	if (time_before(jiffies, vh->rest_until)) {
		vh_kick(vh);
		return;
	}

	start = ktime_get_ns();
	vh_receive_host_map(vh);
	took = ktime_get_ns() - start;
	vh_tune_timeout(vh);
	if (vh->host_known && !vh->broken) {
		took += tend_frames(vh, &more);
		vh_sample_heat(vh);
		start = ktime_get_ns();
		vh_send_guest_map(vh);
		took += ktime_get_ns() - start;
	}
	if (vh->broken) {
		vh_pool_release_all(vh);
		vh_stop_sampling_cache(vh);
		vh_timeout_pause(vh);
	}
	update_hooks(vh);
	if (vh->broken) {
		set_running(vh, false);
		return;
	}

	rest = max_t(unsigned long, MIN_REST, vh_rest_after(&vh->round_ns, took, REST_FACTOR));
	interval = more ? rest : max_t(unsigned long, rest, ROUND_INTERVAL);
	WRITE_ONCE(vh->rest_until, jiffies + rest);
	/* This leaves an earlier kick alone. */
	queue_delayed_work(vh->wq, &vh->work, interval);
}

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

static int start_device(struct virtio_hugepage *vh)
{
	struct virtio_device *vdev = vh->vdev;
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

	ret = vh_queues_init(vh);
	if (ret)
		return ret;
	virtio_device_ready(vdev);
	virtqueue_kick(vh->vqs[VIRTIO_HUGEPAGE_VQ_HOST]);
	set_running(vh, true);
	vh_kick(vh);
	return 0;
}

static void stop_device(struct virtio_hugepage *vh)
{
	set_running(vh, false);
	cancel_delayed_work_sync(&vh->work);
	vh_timeout_pause(vh);
	vh_stop_sampling_cache(vh);
	vh_queues_exit(vh);
	vh_pool_release_all(vh);
}

static struct virtio_hugepage *vh_alloc(struct virtio_device *vdev)
{
	struct virtio_hugepage *vh = kzalloc(sizeof(*vh), GFP_KERNEL);

	if (!vh)
		return NULL;
	vh->wq = alloc_ordered_workqueue("virtio-hugepage", WQ_FREEZABLE);
	if (!vh->wq)
		goto free;
	/* They race with whoever would break up a freed huge page. */
	vh->booking_wq = alloc_workqueue("virtio-hugepage-book", WQ_UNBOUND | WQ_HIGHPRI, 0);
	if (!vh->booking_wq)
		goto destroy_wq;
	vh->vdev = vdev;
	INIT_DELAYED_WORK(&vh->work, run_round);
	spin_lock_init(&vh->work_lock);
	init_irq_work(&vh->kick_work, kick_from_irq_work);
	mutex_init(&vh->hotplug_lock);
	xa_init(&vh->chunks);
	vh->rest_until = jiffies;
	vh->redirect_until = jiffies;
	vh->sampled_at = jiffies;
	vh->sample_due = jiffies;
	vh->demand_fades_at = jiffies;
	vh->quota_due = jiffies;
	vh->compaction.credited_ns = ktime_get_ns();
	return vh;

destroy_wq:
	destroy_workqueue(vh->wq);
free:
	kfree(vh);
	return NULL;
}

static void vh_free(struct virtio_hugepage *vh)
{
	destroy_workqueue(vh->wq);
	destroy_workqueue(vh->booking_wq);
	vh_frames_free(vh);
	kvfree(vh->offsets);
	kfree(vh);
}

static int vh_probe(struct virtio_device *vdev)
{
	struct virtio_hugepage *vh = vh_alloc(vdev);
	int ret;

	if (!vh)
		return -ENOMEM;
	vdev->priv = vh;

	ret = vh_offsets_init(vh) ?: vh_pool_init(vh);
	if (ret)
		goto free;
	ret = vh_hooks_init(vh);
	if (ret)
		goto exit_pool;
	ret = vh_hotplug_init(vh);
	if (ret)
		goto exit_hooks;
	ret = vh_hibernate_init(vh);
	if (ret)
		goto exit_hotplug;
	ret = vh_agent_init(vh);
	if (ret)
		goto exit_hibernate;
	ret = start_device(vh);
	if (!ret)
		return 0;

	vh_agent_exit();
exit_hibernate:
	vh_hibernate_exit(vh);
exit_hotplug:
	vh_hotplug_exit(vh);
exit_hooks:
	vh_hooks_exit(vh);
exit_pool:
	vh_pool_exit(vh);
free:
	vh_free(vh);
	return ret;
}

static void vh_remove(struct virtio_device *vdev)
{
	struct virtio_hugepage *vh = vdev->priv;

	stop_device(vh);
	vh_agent_exit();
	vh_hibernate_exit(vh);
	vh_hotplug_exit(vh);
	vh_hooks_exit(vh);
	vh_pool_exit(vh);
	vh_free(vh);
}

static int __maybe_unused vh_freeze(struct virtio_device *vdev)
{
	stop_device(vdev->priv);
	return 0;
}

static int __maybe_unused vh_restore(struct virtio_device *vdev)
{
	/* A hibernated guest may wake up in another VM. */
	return vh_validate(vdev) ?: start_device(vdev->priv);
}

static void vh_config_changed(struct virtio_device *vdev)
{
	struct virtio_hugepage *vh = vdev->priv;

	atomic_set(&vh->config_changed, 1);
	vh_kick(vh);
}

static struct virtio_device_id id_table[] = {
	{ VIRTIO_ID_HUGEPAGE, VIRTIO_DEV_ANY_ID },
	{ 0 },
};
MODULE_DEVICE_TABLE(virtio, id_table);

static const unsigned int features[] = { VIRTIO_HUGEPAGE_F_HEAT };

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

static int __init vh_init(void)
{
	id_table[0].device = virtio_id;
	return register_virtio_driver(&vh_driver);
}
module_init(vh_init);

static void __exit vh_exit(void)
{
	unregister_virtio_driver(&vh_driver);
}
module_exit(vh_exit);

MODULE_DESCRIPTION("Virtio huge page driver");
MODULE_LICENSE("GPL");
