# SPDX-License-Identifier: GPL-2.0-or-later

hugepage_ss = ss.source_set()
hugepage_ss.add(files(
  'carrier.c',
  'device.c',
  'guest-ram.c',
  'link.c',
  'orphan.c',
  'props.c',
  'qmp.c',
  'queues.c',
  'worker.c',
  # scripts/export-qemu-series puts the engine's sources here.
))
hugepage_ss.add(when: 'CONFIG_VIRTIO_PCI', if_true: files('pci.c'))

system_ss.add_all(when: 'CONFIG_VIRTIO_HUGEPAGE', if_true: hugepage_ss)
system_ss.add(when: 'CONFIG_VIRTIO_HUGEPAGE', if_false: files('stub.c'))
system_ss.add(files('hmp.c'))
