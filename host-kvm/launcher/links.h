/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Managers pass no options of ours. So a link called virtio-hugepage-run-QEMU
 * stands for the QEMU in the same folder, and so does any link to such a link.
 */
#ifndef VHP_LINKS_H
#define VHP_LINKS_H

#define VHP_LAUNCHER_NAME "virtio-hugepage-run"

/* The QEMU that the last part of @path names, or NULL for any other name */
char *vhp_qemu_named_by(const char *path);

/*
 * Returns the QEMU that a link between @path and the launcher names. The first
 * QEMU that exists is preferred.
 */
char *vhp_qemu_behind(const char *path);

#endif
