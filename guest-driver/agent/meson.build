# SPDX-License-Identifier: GPL-2.0-or-later
# Its decisions and the readers of its files, which tests link too
agent_files_lib = static_library('agent-files',
  'policy/eager.c',
  'policy/mapping.c',
  'policy/profile.c',
  'policy/queue.c',
  'policy/record.c',
  'policy/reserve.c',
  'policy/rules.c',
  'policy/schedule.c',
  'policy/split.c',
  'policy/supply.c',
  'policy/tracker.c',
  'policy/trial.c',
  'policy/verdict.c',
  'profile-file.c',
  'settings.c',
  dependencies: lib_dep,
)
agent_files_dep = declare_dependency(
  link_with: agent_files_lib,
  include_directories: '.',
  dependencies: lib_dep,
)

# Static, so that one binary serves every guest. Sanitizers rule that out.
static = get_option('static_agent') and get_option('b_sanitize') == 'none'
agent = executable('virtio-hugepage-agent',
  'act.c',
  'agent.c',
  'driver.c',
  'events.c',
  'files.c',
  'main.c',
  'observe.c',
  'prefault.c',
  'relay.c',
  'serve.c',
  'system.c',
  'watch.c',
  c_args: [
    '-DAGENT_CONFIG_FILE="@0@"'.format(config_dir / 'agent.conf'),
    '-DAGENT_VERSION="@0@"'.format(meson.project_version()),
  ],
  dependencies: [agent_files_dep, dependency('glib-2.0', static: static)],
  link_args: static ? ['-static-pie', '-Wl,--gc-sections'] : [],
  pie: true,
  install: true,
  install_dir: get_option('sbindir'),
)

foreach unit : ['agent', 'relay']
  configure_file(
    input: 'data/virtio-hugepage-@0@.service.in'.format(unit),
    output: '@BASENAME@',
    configuration: {'sbindir': prefix / get_option('sbindir')},
    install_dir: unit_dir,
  )
endforeach
install_data('data/70-virtio-hugepage.rules', install_dir: 'lib/udev/rules.d')
install_data('data/agent.conf', install_dir: data_dir / 'virtio-hugepage')
install_man('data/virtio-hugepage-agent.8')
