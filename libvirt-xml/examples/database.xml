<!-- SPDX-License-Identifier: GPL-2.0-or-later -->
<!-- Four times the usual share under scarcity, at most 12 GiB of huge pages, and no KSM.
     The device never pages this VM's memory out. -->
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
    <disk type='file' device='disk'>
      <driver name='qemu' type='qcow2'/>
      <source file='/var/lib/libvirt/images/database.qcow2'/>
      <target dev='vda' bus='virtio'/>
    </disk>
    <hugepage model='virtio' weight='400' merge='off' pageOut='off'>
      <budget unit='GiB'>12</budget>
    </hugepage>
  </devices>
</domain>
