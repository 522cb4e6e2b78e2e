# SPDX-License-Identifier: GPL-2.0-or-later
test('layers', python,
  args: ['-B', '-m', 'unittest', '-v', 'test_layers'],
  workdir: meson.current_source_dir(),
  env: {'PYTHONPATH': meson.project_source_root() / 'tests'},
  suite: 'lint',
)
