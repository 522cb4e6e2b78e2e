# SPDX-License-Identifier: GPL-2.0-or-later
foreach name : ['basics', 'frame', 'plan']
  test('policy-' + name,
    executable('test-' + name, 'test-' + name + '.c', dependencies: engine_dep),
    suite: 'policy',
  )
endforeach
