/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The clocks that the daemon reads on the policy's behalf. */
#ifndef VHP_CLOCK_H
#define VHP_CLOCK_H

#include <stdint.h>
#include <time.h>

#include <glib.h>

static inline int64_t vhp_monotonic_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

static inline uint64_t vhp_thread_cpu_ns(void)
{
    struct timespec time = { 0 };

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

#endif
