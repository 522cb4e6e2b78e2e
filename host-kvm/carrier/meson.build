# SPDX-License-Identifier: GPL-2.0-or-later

# What the launcher and attach share. It needs nothing but GLib.
carrier_dep = declare_dependency(
  link_with: static_library('carrier',
    'daemon-socket.c',
    'stream.c',
    '../common/endpoint.c',
    include_directories: '../common',
    dependencies: engine_dep,
  ),
  include_directories: ['.', '../common'],
  dependencies: engine_dep,
)
