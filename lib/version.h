/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The project's version. It is here because QEMU's build needs it too. */
#ifndef VHP_VERSION_H
#define VHP_VERSION_H

#define VHP_VERSION "0.3.0"

#endif
