# SPDX-License-Identifier: GPL-2.0-or-later
test('report', python,
  args: ['-B', '-m', 'unittest', '-v', 'test_report', 'test_jobs'],
  workdir: meson.current_source_dir(),
  env: {'PYTHONPATH': [meson.project_source_root() / 'tests', meson.project_source_root() / 'bench']},
  suite: 'bench',
)
