<!-- Every setting of release 0.2.0, away from its default. Never change this file. -->
<domain type='kvm'>
  <name>database</name>
  <memory unit='GiB'>16</memory>
  <vcpu>2</vcpu>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <emulator>/usr/bin/qemu-system-x86_64-hugepage</emulator>
    <hugepage model='virtio' weight='400' merge='off' promote='off'>
      <budget unit='GiB'>12</budget>
      <driver iommu='on' packed='on'/>
    </hugepage>
  </devices>
</domain>
