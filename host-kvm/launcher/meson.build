# SPDX-License-Identifier: GPL-2.0-or-later
library_dir = get_option('prefix') / get_option('libdir') / 'virtio-hugepage'

# These go into QEMU, so they need nothing but GLib, which it has.
launcher_dep = declare_dependency(
  link_with: static_library('launcher',
    'environment.c',
    'guest-port.c',
    'options.c',
    'port-socket.c',
    'program.c',
    'ram-map.c',
    dependencies: carrier_dep,
  ),
  include_directories: '.',
  dependencies: carrier_dep,
)

launcher_library = shared_library('virtio-hugepage-run',
  'carrier.c',
  'device-calls.c',
  'exec-calls.c',
  'gate.c',
  'load.c',
  'memory-calls.c',
  'no-merge.c',
  'thread.c',
  dependencies: [launcher_dep, dependency('threads')],
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--exclude-libs,ALL',
  install: true,
  install_dir: library_dir,
)

launcher = executable('virtio-hugepage-run', 'links.c', 'run.c',
  c_args: '-DVHP_LIBRARY_DIR="@0@"'.format(library_dir),
  dependencies: launcher_dep,
  install: true,
)
install_symlink('virtio-hugepage-run-qemu-system-x86_64',
  pointing_to: 'virtio-hugepage-run',
  install_dir: get_option('bindir'),
)
