# SPDX-License-Identifier: GPL-2.0-or-later
test('views',
  executable('test-views', 'test-views.c', dependencies: ctl_dep),
  suite: 'ctl',
)

test('advice', python,
  args: [
    '-B', meson.project_source_root() / 'tests/host/test_advice.py',
    executable('list-advice', 'list-advice.c', dependencies: ctl_dep),
  ],
  suite: 'ctl',
)
