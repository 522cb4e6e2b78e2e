# SPDX-License-Identifier: GPL-2.0-or-later

# The fuzzers use it too.
fake_vm_dep = declare_dependency(
  link_with: static_library('fake-vm', 'fake-vm.c', dependencies: fake_kernel_dep),
  dependencies: fake_kernel_dep,
)

foreach name : ['budget', 'discards', 'failures', 'history', 'ksm', 'layout', 'linux', 'loans', 'messages', 'paging', 'promotion', 'rest']
  test('engine-' + name,
    executable('test-' + name, 'test-' + name + '.c', dependencies: fake_vm_dep),
    args: ['--seed', 'R02S00000001000000020000000300000004'],
    suite: 'engine',
  )
endforeach

test('engine-fleet', executable('test-fleet', 'test-fleet.c', dependencies: simulator_dep),
  suite: 'engine',
  timeout: 120,
)
