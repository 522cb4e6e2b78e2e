# SPDX-License-Identifier: GPL-2.0-or-later
test('ram-map', executable('test-ram-map', 'test-ram-map.c', dependencies: launcher_dep),
  suite: 'launcher',
)

test('port', executable('test-port', 'test-port.c', dependencies: launcher_dep),
  args: ['--seed', 'R02S00000001000000020000000300000004'],
  suite: 'launcher',
)

test('qemu-args', executable('test-qemu-args', 'test-qemu-args.c', dependencies: launcher_dep),
  args: ['--seed', 'R02S00000001000000020000000300000004'],
  suite: 'launcher',
)

# It is linked to the library, which then stands in for libc as if it were preloaded.
test('calls',
  executable('test-calls', 'test-calls.c', dependencies: engine_dep, link_with: launcher_library),
  args: ['--m', '128M,maxmem=1G'],
  env: {'VIRTIO_HUGEPAGE_RUN': 'run --runtime-dir /nonexistent'},
  suite: 'launcher',
  timeout: 120,
)
