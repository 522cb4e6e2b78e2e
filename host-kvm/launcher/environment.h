/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The two variables that carry the library and its options from the launcher,
 * through any wrappers, to QEMU.
 */
#ifndef VHP_ENVIRONMENT_H
#define VHP_ENVIRONMENT_H

#define VHP_LIBRARY_NAME "libvirtio-hugepage-run.so"
#define VHP_OPTIONS_VARIABLE "VIRTIO_HUGEPAGE_RUN"

void vhp_environment_add(const char *library, const char *options);

/* Leaves what the user or a wrapper has put in LD_PRELOAD. */
void vhp_environment_remove(void);

#endif
