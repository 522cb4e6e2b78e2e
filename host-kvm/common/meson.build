# SPDX-License-Identifier: GPL-2.0-or-later
common_deps = [lib_dep, glib_dep, dependency('json-glib-1.0', version: '>= 1.6')]
common_args = [
  '-DVHP_CONFIG_FILE="@0@"'.format(config_dir / 'virtio-hugepaged.conf'),
]

common_lib = static_library('host-common',
  'config-file.c',
  'config.c',
  'document.c',
  'endpoint.c',
  'heat-map.c',
  'host.c',
  'kernel-features.c',
  'mappings.c',
  'processes.c',
  'rules.c',
  'sample.c',
  'steps.c',
  c_args: common_args,
  dependencies: common_deps,
)
common_dep = declare_dependency(
  link_with: common_lib,
  compile_args: common_args,
  include_directories: '.',
  dependencies: common_deps,
)
