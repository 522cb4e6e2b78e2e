# SPDX-License-Identifier: GPL-2.0-or-later
groups:
  - name: virtio-hugepage
    rules:
      - alert: HugepageDaemonAbsent
        expr: absent(virtio_hugepage_build_info)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No virtio-hugepaged reports metrics, so VMs lose their budgets.
      - alert: HugepageVmStarved
        expr: virtio_hugepage_vm_state{state="starved"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The host has no huge page for {{ $labels.domain }}.
      - alert: HugepageVmMisaligned
        expr: >-
          virtio_hugepage_vm_guest_only_bytes > 128 * 2^20
          and virtio_hugepage_vm_guest_only_bytes > virtio_hugepage_vm_aligned_bytes
          and virtio_hugepage_vm_unbacked_avoidable_bytes > 128 * 2^20
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Most huge pages of {{ $labels.domain }} are base pages on the host.
      - alert: HugepageVmUnbacked
        expr: >-
          virtio_hugepage_vm_unbacked_avoidable_bytes > 128 * 2^20
          and virtio_hugepage_vm_unbacked_avoidable_bytes
          > (virtio_hugepage_vm_backed_bytes + virtio_hugepage_vm_unbacked_bytes) / 4
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Over a quarter of the memory that {{ $labels.domain }} uses has no host huge page,
            and is not ballooned, swapped or merged on purpose;
            hugepagectl status with its name says what would help.
      - alert: HugepageVmUnmanaged
        expr: virtio_hugepage_vm_unmanaged_bytes > virtio_hugepage_vm_memory_bytes / 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Over a tenth of the RAM of {{ $labels.domain }} can never be promoted;
            hugepagectl status with its name has the fix.
      - alert: HugepageVmOverBudget
        expr: virtio_hugepage_vm_held_bytes > virtio_hugepage_vm_budget_bytes + 16 * 2^20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.domain }} does not give up huge pages."
      - alert: HugepageHandOverFailing
        expr: increase(virtio_hugepage_node_vanished_bytes_total[30m]) > 4 * 2^20
        labels: {severity: info}
        annotations:
          summary: Huge pages given up on node {{ $labels.node }} do not reach other VMs.
      - alert: HugepageReloadFailed
        expr: virtio_hugepage_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The configuration was refused; run hugepagectl check-config.
      - alert: HugepageHeatUnobserved
        expr: virtio_hugepage_observer_failed == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Heat cannot be observed on the host; hugepagectl doctor has the fix.
