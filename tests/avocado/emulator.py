# SPDX-License-Identifier: GPL-2.0-or-later
"""What the other tests trust the emulated host to get right"""

from harness.case import VmTest

PAUSES = 3000


class Emulator(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def test_an_injected_interrupt_comes_once(self):
        """Without emulator.patch, a pause repeats a timer interrupt inside its own handler."""
        host = self.use_emulated_host()
        vm = self.boot(driver=False, cpus=1)
        vm.workload.do("alloc heap 2 plain", "hot heap")
        for _ in range(PAUSES):
            host.machine.qmp("stop")
            host.machine.qmp("cont")
        self.assertEqual(vm.kernel_trouble(), [])
