# SPDX-License-Identifier: GPL-2.0-or-later
attach = executable('virtio-hugepage-attach',
  'discovery.c',
  'guest-ram.c',
  'kernel.c',
  'main.c',
  'vm.c',
  dependencies: [carrier_dep, common_dep],
  install: true,
)
