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

observer = executable('virtio-hugepage-observer', 'main.c',
  dependencies: observer_dep,
  install: true,
  install_dir: get_option('sbindir'),
)
