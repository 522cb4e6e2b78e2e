# SPDX-License-Identifier: GPL-2.0-or-later
simulator_deps = [fake_kernel_dep, daemon_policy_dep, meson.get_compiler('c').find_library('m')]
simulator_dep = declare_dependency(
  link_with: static_library('simulator', 'cases.c', 'costs.c', 'guest.c', 'world.c',
    dependencies: simulator_deps,
  ),
  include_directories: '.',
  dependencies: simulator_deps,
)
executable('simulator', 'main.c', dependencies: simulator_dep)
