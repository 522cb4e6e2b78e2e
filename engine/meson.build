# SPDX-License-Identifier: GPL-2.0-or-later

# scripts/export-qemu-series reads this list too.
engine_lib = static_library('engine',
  'answer.c',
  'discards.c',
  'engine.c',
  'exchange.c',
  'layout.c',
  'loans.c',
  'memory.c',
  'merge.c',
  'messages.c',
  'promote.c',
  'scan.c',
  'status.c',
  'table.c',
  'uplink.c',
  'linux/backing-file.c',
  'linux/hand-over.c',
  'linux/host-files.c',
  'linux/host-memory.c',
  'linux/host-state.c',
  'linux/linux.c',
  'linux/numa.c',
  'linux/pagemap.c',
  'linux/pages.c',
  dependencies: [policy_dep, lib_dep],
)
engine_dep = declare_dependency(
  link_with: engine_lib,
  dependencies: [policy_dep, lib_dep, glib_dep],
)
