/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-hugepage: all that differs between the versions of QEMU that it builds
 * in. The other files use the newest names.
 */
#ifndef HW_VIRTIO_HUGEPAGE_COMPAT_H
#define HW_VIRTIO_HUGEPAGE_COMPAT_H

#if QEMU_VERSION_MAJOR >= 11

#include "hw/core/boards.h"
#include "hw/core/qdev-properties-system.h"
#include "hw/core/qdev-properties.h"
#include "qemu/aio.h"
#include "system/address-spaces.h"
#include "system/memory.h"
#include "system/ramblock.h"

#define VHP_CONST const
#define VHP_STATUS_RESULT int
#define VHP_STATUS_OK 0

#else

#include "block/aio.h"
#include "exec/address-spaces.h"
#include "exec/memory.h"
#include "exec/ramblock.h"
#include "hw/boards.h"
#include "hw/qdev-properties-system.h"
#include "hw/qdev-properties.h"

/* For the arguments of callbacks that have become const */
#define VHP_CONST
/* VirtioDeviceClass.set_status */
#define VHP_STATUS_RESULT void
#define VHP_STATUS_OK

#define CharFrontend CharBackend
#define qemu_ram_get_fd_offset(rb) ((rb)->fd_offset)

#endif

#endif
