/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The engine's limits on repairs, from which doctor estimates their cost. */
#ifndef VHP_WORK_LIMITS_H
#define VHP_WORK_LIMITS_H

/* Its share of a CPU for changing pages, and for how long that is saved up */
#define VHP_DEFAULT_WORK_PERMILLE 250
#define VHP_WORK_SAVED_MS 20000

/* How much of a VM it may fill in frames whose history it does not know */
#define VHP_UNKNOWN_HISTORY_PERCENT 2

#endif
