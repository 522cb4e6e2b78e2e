/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Some kernels report huge pages as cold, so a tracker must first prove itself.
 */
#ifndef VHP_SELF_TEST_H
#define VHP_SELF_TEST_H

#include "tracker.h"

/*
 * Has it watch huge and base pages of this process, some in use and some not.
 */
bool vhp_test_tracker(const VhpTrackerOps *ops, void *tracker, GError **error);

#endif
