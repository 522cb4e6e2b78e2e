/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Arithmetic on counts of frames. */
#ifndef VHP_ARITH_H
#define VHP_ARITH_H

#include <stdint.h>

static inline uint64_t vhp_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t vhp_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* By how much @a exceeds @b, if at all */
static inline uint64_t vhp_excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* For sets of host nodes, of which there are at most 64 */
#define VHP_NODE_BIT(node) (UINT64_C(1) << (node))

#endif
