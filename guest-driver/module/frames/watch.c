// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cpu.h>
#include <linux/mm.h>

#include "frames/watch.h"
#include "frames/worker.h"
#include "kernel/compat.h"
#include "kernel/isolation.h"

#define LONGEST_INTERVAL	(32 * HZ)
/* Free memory counts as changed once it has moved by a frame and by this part of RAM. */
#define FREE_RAM_DIVISOR	1024

/* In base pages */
struct levels {
	unsigned long huge;
	unsigned long base;
	unsigned long free;
};

/* A deferrable timer sleeps with its CPU, so a single one could miss a busy guest. */
static DEFINE_PER_CPU(struct timer_list, timers);
static int hotplug_state;

static DEFINE_SPINLOCK(watch_lock);
static struct {
	/* As of the last change, except that @base follows the level downwards */
	struct levels known;
	bool has_changed;
	unsigned long mapping_changes;
	unsigned long check_at;
	unsigned long changed_at;
	unsigned long round_at;
} watch;

static struct levels read_levels(void)
{
	unsigned long anon_huge = global_node_page_state(NR_ANON_THPS);
	unsigned long all = global_node_page_state(NR_ANON_MAPPED) + global_node_page_state(NR_SHMEM);

	return (struct levels){
		.huge = anon_huge + global_node_page_state(NR_SHMEM_PMDMAPPED) +
			global_node_page_state(NR_FILE_PMDMAPPED),
		.base = all - min(all, anon_huge + global_node_page_state(NR_SHMEM_THPS)),
		.free = global_zone_page_state(NR_FREE_PAGES),
	};
}

static bool levels_have_moved(void)
{
	unsigned long free_step = max(VH_FRAME_PAGES, totalram_pages() / FREE_RAM_DIVISOR);
	struct levels now = read_levels(), *known = &watch.known;

	known->base = min(known->base, now.base);
	/* The agent promotes no range that is less than half mapped. */
	if (now.base > known->base + VH_FRAME_PAGES / 2 || now.huge < known->huge) {
		WRITE_ONCE(watch.mapping_changes, watch.mapping_changes + 1);
		known->base = now.base;
	} else if (now.huge == known->huge && abs((long)(now.free - known->free)) < free_step) {
		return false;
	}
	known->huge = now.huge;
	known->free = now.free;
	return true;
}

static void check_levels(struct timer_list *timer)
{
	mod_timer(timer, jiffies + HZ);
	if (time_before(jiffies, READ_ONCE(watch.check_at)) || !spin_trylock(&watch_lock))
		return;
	WRITE_ONCE(watch.check_at, jiffies + HZ);
	watch.has_changed |= levels_have_moved();
	if (watch.has_changed || time_after_eq(jiffies, watch.round_at))
		vh_kick();
	spin_unlock(&watch_lock);
}

bool vh_watch_begin_round(void)
{
	bool changed;

	spin_lock_bh(&watch_lock);
	changed = watch.has_changed;
	watch.has_changed = false;
	if (changed)
		watch.changed_at = jiffies;
	watch.round_at = jiffies + min_t(unsigned long, jiffies - watch.changed_at, LONGEST_INTERVAL);
	spin_unlock_bh(&watch_lock);
	return changed;
}

void vh_watch_note_change(void)
{
	spin_lock_bh(&watch_lock);
	watch.changed_at = jiffies;
	watch.round_at = jiffies;
	spin_unlock_bh(&watch_lock);
}

unsigned long vh_mapping_changes(void)
{
	return READ_ONCE(watch.mapping_changes);
}

static int start_timer(unsigned int cpu)
{
	struct timer_list *timer = per_cpu_ptr(&timers, cpu);

	if (!cpumask_test_cpu(cpu, vh_isolated_cpus())) {
		timer->expires = jiffies + HZ;
		add_timer_on(timer, cpu);
	}
	return 0;
}

static int stop_timer(unsigned int cpu)
{
	timer_delete_sync(per_cpu_ptr(&timers, cpu));
	return 0;
}

/* These two avoid the hotplug threads, which would interrupt or wait for every CPU. */
int vh_watch_init(void)
{
	unsigned int cpu;

	watch.known = read_levels();
	watch.check_at = jiffies;
	vh_watch_note_change();
	for_each_possible_cpu(cpu)
		timer_setup(per_cpu_ptr(&timers, cpu), check_levels, TIMER_DEFERRABLE | TIMER_PINNED);

	cpus_read_lock();
	hotplug_state = cpuhp_setup_state_nocalls_cpuslocked(CPUHP_AP_ONLINE_DYN,
							     "virtio/hugepage:online",
							     start_timer, stop_timer);
	if (hotplug_state >= 0) {
		for_each_online_cpu(cpu)
			start_timer(cpu);
	}
	cpus_read_unlock();
	return min(hotplug_state, 0);
}

void vh_watch_exit(void)
{
	unsigned int cpu;

	cpuhp_remove_state_nocalls(hotplug_state);
	for_each_possible_cpu(cpu)
		stop_timer(cpu);
}
