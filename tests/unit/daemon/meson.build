# SPDX-License-Identifier: GPL-2.0-or-later
foreach name : ['heat-map', 'input', 'measures', 'next-step', 'scarcity', 'share']
  test(name,
    executable('test-' + name, 'test-' + name + '.c', dependencies: daemon_dep),
    suite: 'daemon',
  )
endforeach

test('observer', executable('test-observer', 'test-observer.c', dependencies: observer_dep),
  suite: 'daemon',
)

# Black-box tests of the two programs
foreach name : [
  'alerts', 'compat', 'config', 'ctl', 'doctor', 'heat', 'metrics', 'peers', 'rogues', 'shares',
]
  test(name, python,
    args: ['-B', '-m', 'unittest', '-v', 'test_' + name],
    workdir: meson.project_source_root() / 'tests/host',
    env: {
      'PYTHONPATH': meson.project_source_root() / 'tests',
      'VHP_DAEMON': daemon.full_path(),
      'VHP_CTL': ctl.full_path(),
      'VHP_OBSERVER': observer.full_path(),
      'VHP_ACTIVATE': activate.full_path(),
    },
    depends: [daemon, observer, ctl, activate],
    suite: 'host',
    timeout: 180,
  )
endforeach
