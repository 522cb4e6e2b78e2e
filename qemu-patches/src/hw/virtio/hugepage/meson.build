# SPDX-License-Identifier: GPL-2.0-or-later

hugepage_ss = ss.source_set()
hugepage_ss.add(files(
  'answer.c',
  'device.c',
  'engine.c',
  'exchange.c',
  'host.c',
  'layout.c',
  'link.c',
  'merge.c',
  'orphan.c',
  'pages.c',
  'promote.c',
  'props.c',
  'qmp.c',
  'ram.c',
  'status.c',
  'survey.c',
  'wire.c',
  'worker.c',
  'policy/backing.c',
  'policy/estimator.c',
  'policy/frame.c',
  'policy/merge-ranges.c',
  'policy/pace.c',
  'policy/plan.c',
  'policy/state.c',
  'policy/threshold.c',
))
hugepage_ss.add(when: 'CONFIG_VIRTIO_PCI', if_true: files('pci.c'))

system_ss.add_all(when: 'CONFIG_VIRTIO_HUGEPAGE', if_true: hugepage_ss)
system_ss.add(when: 'CONFIG_VIRTIO_HUGEPAGE', if_false: files('stub.c'))
system_ss.add(files('hmp.c'))
