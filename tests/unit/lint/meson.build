# SPDX-License-Identifier: GPL-2.0-or-later
foreach name : ['doc_links', 'layers']
  test(name, python,
    args: ['-B', '-m', 'unittest', '-v', 'test_' + name],
    workdir: meson.current_source_dir(),
    env: {'PYTHONPATH': meson.project_source_root() / 'tests'},
    suite: 'lint',
  )
endforeach
