/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * meson.build includes this first in every file, so that programs built with a
 * newer glibc still run with 2.34.
 *
 * Since 2.38, _GNU_SOURCE redirects strtol(), sscanf() and their relatives to
 * new symbols, which differ only in accepting the prefix "0b". No public macro
 * turns that off. "scripts/lint glibc_floor" fails if these stop working.
 */
#ifndef VHP_GLIBC_FLOOR_H
#define VHP_GLIBC_FLOOR_H

#include <features.h>

#undef __GLIBC_USE_C2X_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0
#undef __GLIBC_USE_C23_STRTOL
#define __GLIBC_USE_C23_STRTOL 0

#endif
