# SPDX-License-Identifier: GPL-2.0-or-later
project('virtio-hugepage', 'c',
  version: run_command('grep', '-oP', 'VHP_VERSION "\\K[^"]+', 'lib/version.h',
    check: true).stdout().strip(),
  license: 'GPL-2.0-or-later',
  meson_version: '>= 0.61',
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

# The programs run with GLib 2.68 and glibc 2.34, as in Enterprise Linux 9, wherever they are built.
add_project_arguments(
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68',
  '-include', meson.project_source_root() / 'lib/glibc-floor.h',
  language: 'c',
)

wire_dep = declare_dependency(include_directories: include_directories('.', 'include'))
glib_dep = dependency('glib-2.0', version: '>= 2.68')

prefix = get_option('prefix')
config_dir = prefix / get_option('sysconfdir') / 'virtio-hugepage'
data_dir = get_option('datadir')
unit_dir = 'lib/systemd/system'

subdir('lib')
if get_option('host')
  subdir('engine')
  subdir('host-kvm')
endif
if get_option('guest')
  subdir('guest-driver/agent')
endif

tests = get_option('tests').require(get_option('host') and get_option('guest'),
  error_message: 'the tests need the programs of both the host and the guest',
)
python = find_program('python3', required: tests)
if python.found()
  subdir('tests/model')
  subdir('bench/simulator')
  subdir('tests/programs')
  subdir('tests/unit')
  subdir('tests/fuzz')
endif
