# SPDX-License-Identifier: GPL-2.0-or-later
foreach name : ['doc_links', 'floor', 'layers']
  test(name, python,
    args: ['-B', '-m', 'unittest', '-v', 'test_' + name],
    workdir: meson.current_source_dir(),
    env: {
      'COMPILE_COMMANDS': meson.project_build_root() / 'compile_commands.json',
      'PYTHONPATH': meson.project_source_root() / 'tests',
    },
    suite: 'lint',
  )
endforeach
