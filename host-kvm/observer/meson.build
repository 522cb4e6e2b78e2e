# SPDX-License-Identifier: GPL-2.0-or-later
observer_dep = declare_dependency(
  link_with: static_library('observer',
    'kdamond.c',
    'pagemap.c',
    'self-test.c',
    'tracker.c',
    'tracker-damon.c',
    'tracker-idle.c',
    dependencies: common_dep,
  ),
  include_directories: '.',
  dependencies: common_dep,
)
# The program is built beside the daemon, which looks for it there.
observer_main = files('main.c')
