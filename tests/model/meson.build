# SPDX-License-Identifier: GPL-2.0-or-later
fake_kernel_dep = declare_dependency(
  link_with: static_library(
    'fake-kernel',
    'fake-events.c',
    'fake-kernel.c',
    dependencies: engine_dep,
  ),
  include_directories: '.',
  dependencies: engine_dep,
)
