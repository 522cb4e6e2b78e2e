/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/profile.h"

#include <stdlib.h>

void vhp_profile_clear(VhpProfile *profile)
{
    free(profile->rows);
    *profile = (VhpProfile){ 0 };
}

bool vhp_profile_add(VhpProfile *profile, const VhpRow *row)
{
    size_t count = profile->count;

    if (count == VHP_PROFILE_MAX_ROWS) {
        return false;
    }
    /* The array doubles, so it is full at each power of two. */
    if (!(count & (count - 1))) {
        VhpRow *rows =
            reallocarray(profile->rows, count ? 2 * count : 1, sizeof(*rows));

        if (!rows) {
            return false;
        }
        profile->rows = rows;
    }
    profile->rows[profile->count++] = *row;
    return true;
}

bool vhp_profile_has(const VhpProfile *profile, VhpPolicy policy)
{
    for (size_t i = 0; i < profile->count; i++) {
        if (profile->rows[i].policy == policy) {
            return true;
        }
    }
    return false;
}
