# SPDX-License-Identifier: GPL-2.0-or-later
"""Four VMs on one host, and the faults that a soak test throws at them."""

import random
import time
from collections.abc import Callable

from harness.machines import migration
from harness.machines.emulated_host import EmulatedHost
from harness.machines.probe import Probe
from harness.machines.vm import Vm
from harness.peers.daemon import Daemon

CARRIERS = {"resident": "device", "launched": "launcher", "second": "device", "third": "launcher"}
NAMES = tuple(CARRIERS)
# They never migrate, so that a QEMU of each kind grows as old as the run.
RESIDENTS = NAMES[:2]
MEMORY_MIB = 320
LIMIT_FRAMES = 64
WEIGHTS = (100, 150, 200, 300)
# The largest share. With a smaller heap, a VM would rightly spend the rest on its other memory,
# and the heaps together could not reach the limit.
HEAP_FRAMES = LIMIT_FRAMES * max(WEIGHTS) // (max(WEIGHTS) + (len(NAMES) - 1) * min(WEIGHTS))
SECONDS = 600


class Fleet:
    def __init__(self, host: EmulatedHost, seed: int) -> None:
        self.host = host
        self.rand = random.Random(seed)
        # Emulation makes moving pages look dear, so count gains for longer.
        config = "[device]\nhorizon-seconds = 86400\ncold-seconds = 5\n"
        self.daemon = Daemon(host, limit=f"{2 * LIMIT_FRAMES}M", config=config)
        self.vms: dict[str, Vm] = {}
        for name in NAMES:
            self.vms[name] = self._launch(name)
        for vm in self.vms.values():
            self._set_up(vm)

    def _launch(self, name: str, *more: str) -> Vm:
        options = self.daemon.vm_options(name)
        options["args"] += more
        options |= {"zero_pages": True, "reporting": True}
        return Vm(self.host, carrier=CARRIERS[name], memory_mib=MEMORY_MIB, cpus=1, **options)

    def _set_up(self, vm: Vm) -> None:
        vm.wait_for_boot(SECONDS)
        vm.enable_thp()
        vm.load_driver()
        vm.workload.do(f"alloc heap {2 * HEAP_FRAMES} huge", "alloc cold 16 twins", "hot heap")

    def _any(self) -> Vm:
        return self.vms[self.rand.choice(NAMES)]

    def aligned(self) -> int:
        return sum(Probe(vm).picture().aligned for vm in self.vms.values())

    def describe(self) -> str:
        lines = [self.daemon.ctl("status"), self.daemon.log()]
        for name, vm in self.vms.items():
            lines += [str(Probe(vm).picture().region), str(vm.query()), str(vm.driver_state())]
            lines += [self.daemon.ctl("explain", name)]
        return "\n".join(lines)

    def split_huge_pages(self) -> None:
        Probe(self._any()).split_share(self.rand.uniform(0.3, 1), self.rand.getrandbits(32))

    def move_a_balloon(self) -> None:
        vm = self._any()
        for mib in (MEMORY_MIB - self.rand.randrange(8, 48), MEMORY_MIB):
            vm.balloon_to(mib)

    def change_a_weight(self) -> None:
        self._any().set("weight", self.rand.choice(WEIGHTS))

    def warm_merged_memory(self) -> None:
        self._any().check_health()

    def replace_a_heap(self) -> None:
        vm = self._any()
        vm.check_health()
        vm.workload.do("free heap", f"alloc heap {2 * HEAP_FRAMES} huge", "hot heap")

    def kill_the_daemon(self) -> None:
        self.daemon.kill()
        self.split_huge_pages()
        time.sleep(self.rand.uniform(0, 5))
        self.daemon.start()

    def reload_the_module(self) -> None:
        vm = self._any()
        vm.unload_driver()
        vm.load_driver()

    def reset_a_vm(self) -> None:
        vm = self._any()
        vm.check_health()
        vm.reset()
        self._set_up(vm)

    def migrate_a_vm(self) -> None:
        name = self.rand.choice(NAMES[len(RESIDENTS) :])
        source = self.vms[name]
        self.vms[name] = self._launch(name, *migration.INCOMING)
        try:
            migration.precopy(source, self.vms[name])
        finally:
            source.stop()

    def faults(self) -> list[Callable[[], None]]:
        """One of each, and more of the quick ones, in a random order"""
        quick = [self.split_huge_pages, self.change_a_weight, self.move_a_balloon]
        faults = [
            *(quick * 3),
            *(self.warm_merged_memory, self.replace_a_heap, self.kill_the_daemon),
            *(self.reload_the_module, self.reset_a_vm, self.migrate_a_vm),
        ]
        self.rand.shuffle(faults)
        return faults
