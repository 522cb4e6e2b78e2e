# SPDX-License-Identifier: GPL-2.0-or-later
"""What the other tests trust the emulated host to get right. Each test fails without its patch."""

from harness.case import VmTest

SLOT = 20
PCI_ADDRESS, PCI_DATA = 0xCF8, 0xCFC
COMMAND_REGISTER = 1 << 31 | SLOT << 11 | 4
MEMORY_SPACE = 2
REMAPS = 4000
PAUSES = 3000


class Emulator(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated,slow
    """

    def test_its_memory_map_changes_under_a_running_guest(self):
        """Each change renumbers the MMIO sections. See stale-section.patch."""
        host = self.use_emulated_host(args=["-device", f"virtio-rng-pci,addr={SLOT:x}"])
        vm = self.boot(driver=False, cpus=1)
        vm.workload.do("alloc heap 2 plain", "hot heap")
        host.machine.hmp(f"o /w {PCI_ADDRESS} {COMMAND_REGISTER}")
        for turn in range(REMAPS):
            host.machine.hmp(f"o /b {PCI_DATA} {turn % 2 * MEMORY_SPACE}")
        self.assertEqual(vm.kernel_trouble() + host.machine.kernel_trouble(), [])

    def test_an_injected_interrupt_comes_once(self):
        """A pause could repeat a timer interrupt in its handler. See injected-interrupt.patch."""
        host = self.use_emulated_host()
        vm = self.boot(driver=False, cpus=1)
        vm.workload.do("alloc heap 2 plain", "hot heap")
        for _ in range(PAUSES):
            host.machine.qmp("stop")
            host.machine.qmp("cont")
        self.assertEqual(vm.kernel_trouble(), [])
