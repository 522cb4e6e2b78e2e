/* SPDX-License-Identifier: GPL-2.0-only */
/* The CPUs that the guest has set apart with isolcpus= or nohz_full=. We interrupt none. */
#ifndef VIRTIO_HUGEPAGE_ISOLATION_H
#define VIRTIO_HUGEPAGE_ISOLATION_H

#include <linux/cpumask.h>
#include <linux/smp.h>

int vh_isolation_init(void);

/* Empty if the operator lets us disturb them */
const struct cpumask *vh_isolated_cpus(void);

static inline bool vh_has_isolated_cpus(void)
{
	return !cpumask_empty(vh_isolated_cpus());
}

static inline bool vh_on_isolated_cpu(void)
{
	return cpumask_test_cpu(raw_smp_processor_id(), vh_isolated_cpus());
}

/* A claim waits for RCU, which interrupts each busy CPU that is not nohz_full. */
bool vh_claims_would_disturb(void);

#endif
