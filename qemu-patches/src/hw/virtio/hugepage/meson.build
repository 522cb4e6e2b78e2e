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
  'engine/answer.c',
  'engine/engine.c',
  'engine/exchange.c',
  'engine/layout.c',
  'engine/linux/hand-over.c',
  'engine/linux/host-state.c',
  'engine/linux/linux.c',
  'engine/linux/numa.c',
  'engine/linux/pagemap.c',
  'engine/linux/pages.c',
  'engine/memory.c',
  'engine/merge.c',
  'engine/messages.c',
  'engine/promote.c',
  'engine/scan.c',
  'engine/status.c',
  'engine/table.c',
  'engine/uplink.c',
  'lib/link-codec.c',
  'lib/procfs.c',
  'policy/estimator.c',
  'policy/pace.c',
  'policy/threshold.c',
  'policy/host/backing.c',
  'policy/host/context.c',
  'policy/host/finding.c',
  'policy/host/frame.c',
  'policy/host/merge-ranges.c',
  'policy/host/merge-rules.c',
  'policy/host/outcome.c',
  'policy/host/plan.c',
  'policy/host/report.c',
  'policy/host/scan-rules.c',
  'policy/host/shortlist.c',
  'policy/host/state.c',
))
hugepage_ss.add(when: 'CONFIG_VIRTIO_PCI', if_true: files('pci.c'))

system_ss.add_all(when: 'CONFIG_VIRTIO_HUGEPAGE', if_true: hugepage_ss)
system_ss.add(when: 'CONFIG_VIRTIO_HUGEPAGE', if_false: files('stub.c'))
system_ss.add(files('hmp.c'))
