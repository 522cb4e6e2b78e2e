/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Prints the id of every step of status and every fix of doctor. */
#include <stdio.h>

#include <glib.h>

#include "fixes.h"
#include "virtio_hugepage_link.h"

static void print(VhpAdvice advice)
{
    g_assert_nonnull(advice.id);
    g_assert_nonnull(advice.text);
    puts(advice.id);
}

int main(void)
{
    for (VhpStep step = VHP_STEP_NONE + 1; step < VHP_STEP_COUNT; step++) {
        print(vhp_step_advice(step));
    }
    for (VhpFix fix = VHP_FIX_NONE + 1; fix < VHP_FIX_COUNT; fix++) {
        print(vhp_fix(fix));
    }
    for (unsigned obstacle = 0; obstacle < VHP_LINK_MAX_OBSTACLES; obstacle++) {
        if (vhp_obstacle_advice(obstacle).text) {
            print(vhp_obstacle_advice(obstacle));
        }
    }
    return 0;
}
