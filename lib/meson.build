# SPDX-License-Identifier: GPL-2.0-or-later

# What two or more programs share. Some of it is also built in QEMU's tree.
# Whoever links this brings GLib: the agent takes the static one.
lib_headers_dep = glib_dep.partial_dependency(compile_args: true, includes: true)
lib_lib = static_library('lib',
  'estimator.c',
  'fragmentation.c',
  'guest-ram.c',
  'history.c',
  'keyfile.c',
  'lines.c',
  'link-codec.c',
  'merge-limits.c',
  'obstacle.c',
  'pace.c',
  'port.c',
  'procfs.c',
  'qemu-args.c',
  'qemu-memory.c',
  'share.c',
  'signs.c',
  'text.c',
  'threshold.c',
  dependencies: [wire_dep, lib_headers_dep],
)
lib_dep = declare_dependency(link_with: lib_lib, dependencies: [wire_dep, lib_headers_dep])
