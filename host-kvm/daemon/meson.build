# SPDX-License-Identifier: GPL-2.0-or-later
# The decisions, which the simulator runs too
daemon_policy_dep = declare_dependency(
  link_with: static_library('daemon-policy',
    'policy/division.c',
    'policy/donor.c',
    'policy/next-step.c',
    'policy/scarcity.c',
    'policy/steady.c',
    'policy/trade.c',
    dependencies: common_dep,
  ),
  include_directories: '.',
  dependencies: common_dep,
)

daemon_deps = [
  daemon_policy_dep,
  dependency('libmicrohttpd', version: '>= 0.9.71'),
  dependency('libsystemd'),
]

daemon_lib = static_library('daemon',
  'admin/admin.c',
  'admin/advice.c',
  'admin/exporter.c',
  'admin/figures.c',
  'admin/metrics.c',
  'admin/status.c',
  'core/compactor.c',
  'core/fleet.c',
  'core/registry.c',
  'core/round.c',
  'core/vm.c',
  'core/watcher.c',
  'daemon.c',
  'heat/connection.c',
  'heat/observer.c',
  'heat/windows.c',
  'io/channel.c',
  'io/job.c',
  'io/listener.c',
  'io/log.c',
  'io/peer.c',
  'link/query.c',
  'link/receive.c',
  'link/server.c',
  dependencies: daemon_deps,
)
daemon_dep = declare_dependency(
  link_with: daemon_lib,
  include_directories: '.',
  dependencies: daemon_deps,
)

daemon = executable('virtio-hugepaged', 'main.c',
  dependencies: daemon_dep,
  install: true,
  install_dir: get_option('sbindir'),
)
