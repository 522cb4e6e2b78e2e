// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <linux/sched/isolation.h>

#include "kernel/isolation.h"

static bool spare_isolated = true;
module_param(spare_isolated, bool, 0444);
MODULE_PARM_DESC(spare_isolated, "Do nothing that interrupts an isolated CPU (default Y)");

static struct cpumask isolated;
static bool some_have_ticks;

int vh_isolation_init(void)
{
	int cpu;

	cpumask_clear(&isolated);
	some_have_ticks = false;
	for_each_possible_cpu(cpu) {
		bool ticks = housekeeping_test_cpu(cpu, HK_TYPE_TICK);

		if (spare_isolated && !(ticks && housekeeping_test_cpu(cpu, HK_TYPE_DOMAIN))) {
			cpumask_set_cpu(cpu, &isolated);
			some_have_ticks |= ticks;
		}
	}
	if (vh_has_isolated_cpus())
		pr_notice(KBUILD_MODNAME ": CPUs %*pbl are isolated, so the agent promotes nothing; spare_isolated=0 lets it\n",
			  cpumask_pr_args(&isolated));
	return 0;
}

const struct cpumask *vh_isolated_cpus(void)
{
	return &isolated;
}

bool vh_claims_would_disturb(void)
{
	return some_have_ticks;
}
