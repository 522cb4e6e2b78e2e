# SPDX-License-Identifier: GPL-2.0-or-later
foreach name : ['compat', 'decisions', 'files', 'profiles', 'trials']
  test('agent-' + name,
    executable('test-' + name, 'test-' + name + '.c', dependencies: [agent_files_dep, glib_dep]),
    env: {
      'VHP_AGENT': agent.full_path(),
      'VHP_COMPAT': meson.project_source_root() / 'tests/compat',
      'VHP_AGENT_SAMPLE': meson.project_source_root() / 'guest-driver/agent/data/agent.conf',
    },
    depends: agent,
    suite: 'agent',
  )
endforeach
