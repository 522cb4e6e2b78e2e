# SPDX-License-Identifier: GPL-2.0-or-later
foreach name : ['census', 'cost', 'fit', 'history', 'sort', 'tuner', 'victim']
  test('module-' + name,
    executable('test-' + name, 'test-' + name + '.c',
      dependencies: glib_dep,
      include_directories: include_directories('../../../guest-driver/module', '../../../include'),
    ),
    args: ['--seed', 'R02S00000001000000020000000300000004'],
    suite: 'module',
  )
endforeach
