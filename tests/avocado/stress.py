# SPDX-License-Identifier: GPL-2.0-or-later
"""The driver keeps working, and does no harm, in a guest that is as busy as can be."""

import itertools
import time

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios, strain
from harness.loads.agent import Agent
from harness.machines import initramfs
from harness.machines.probe import Probe


class Stress(VmTest):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    timeout = 4 * 3600

    def watch_rounds(self, vm, seconds):
        """Returns the longest time that a round took to come."""
        end, longest = time.monotonic() + seconds, 0
        while (start := time.monotonic()) < end:
            vm.run_round(seconds=30)
            longest = max(longest, time.monotonic() - start)
            time.sleep(1)
        return longest

    def test(self):
        vm = self.boot(root=initramfs.for_stress(Kernel.for_guests()), prealloc=True)
        # A guest that hangs can no longer be asked for the stacks of its hung tasks.
        vm.shell.run("dmesg -n 7")
        probe = Probe(vm)
        vm.workload.do("alloc heap 128 huge small 64 base", "hot heap")
        Agent(vm)
        stress = strain.start_stress(vm)
        end = time.monotonic() + 60 * float(self.params.get("minutes", default=2))

        for lap in itertools.count():
            # The hooks come with scarcity, and go when the host has made up for it.
            vm.set("promote", False)
            probe.split_share(scenarios.SPLIT_SHARE, seed=lap)
            wait_for(lambda: vm.driver_state()["state"] == "scarce", what="the host map")
            longest = self.watch_rounds(vm, 15)
            vm.set("promote", True)
            longest = max(longest, self.watch_rounds(vm, 25))

            start = time.monotonic()
            if lap % 2:
                vm.qmp("device_del", id="hugepage")
                wait_for(lambda: '"hugepage"' not in vm.hmp("info pci"), what="the unplug")
                removed = time.monotonic()
                vm.qmp("device_add", driver="virtio-hugepage-pci", id="hugepage")
                wait_for(lambda: vm.query()["driver"], seconds=120, what="the driver")
            else:
                # The agent holds the module during its rounds.
                vm.shell.run("until rmmod virtio_hugepage; do sleep 0.3; done 2>/dev/null")
                removed = time.monotonic()
                vm.load_driver()
            how = ("rmmod", "device_del")[lap % 2]
            self.log.info("A round within %.1f s; %s in %.1f s", longest, how, removed - start)
            self.assertEqual(vm.kernel_trouble(), [])
            if lap and time.monotonic() > end:
                break

        status = vm.shell.run(f"kill -INT {stress} && wait {stress}; echo $?")
        log = vm.shell.run("cat /tmp/stress.log")
        self.assertEqual(status.strip(), "0", log)
        self.assertNotIn("fail:", log)
        self.log.info("%d pages went to swap", strain.vmstat(vm, "pswpout"))
