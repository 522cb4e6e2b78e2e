# SPDX-License-Identifier: GPL-2.0-or-later
project('virtio-hugepage', 'c',
  version: run_command('grep', '-oP', 'VHP_VERSION "\\K[^"]+', 'lib/version.h',
    check: true).stdout().strip(),
  license: 'GPL-2.0-or-later',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2'],
)

add_project_arguments(
  '-D_GNU_SOURCE',
  '-Wno-unused-parameter',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wvla',
  language: 'c',
)

wire_dep = declare_dependency(include_directories: include_directories('.', 'include'))
glib_dep = dependency('glib-2.0', version: '>= 2.74')

subdir('policy')
subdir('lib')
subdir('engine')
subdir('host-kvm')
subdir('guest-driver/agent')
subdir('bench/simulator')
subdir('tests/unit')
subdir('tests/programs')
subdir('tests/fuzz')
