# SPDX-License-Identifier: GPL-2.0-or-later
"""The agent promotes each kind of shared memory, where the guest's settings allow."""

from harness.base import paths
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.loads.agent import THP, Agent, start_in_background
from harness.machines import initramfs
from harness.machines.probe import FRAME_BYTES, Probe, ranges_in

MIB = 32


class Sharer:
    def __init__(self, vm, kind):
        self._vm = vm
        self._log = f"/tmp/sharer-{kind.replace('/', '-')}"
        start_in_background(vm, f": >{self._log}; sharer {kind} {MIB} >>{self._log} 2>&1")
        self._start, *self._readers = map(int, wait_for(self.output, what=kind).split())

    def output(self):
        return self._vm.shell.run(f"cat {self._log}")

    def frames(self):
        """Those of both readers"""
        start = self._start + -self._start % FRAME_BYTES
        end = (self._start + (MIB << 20)) // FRAME_BYTES * FRAME_BYTES
        return [f for pid in self._readers for f in ranges_in(self._vm, pid, start, end).values()]

    def is_aligned(self):
        return len(frames := self.frames()) == MIB and set(frames) <= Probe(self._vm).host_huge()


class SharedMemory(VmTest):
    """:avocado: enable"""

    def guest(self, mode, **options):
        root = initramfs.for_guest(Kernel.for_guests(), {"/bin/sharer": paths.SHARER})
        vm = self.boot(root=root, **options)
        vm.shell.run(f"echo {mode} >{THP}/shmem_enabled")
        for huge in ("advise", "never"):
            vm.shell.run(f"mkdir /{huge} && mount -t tmpfs -o huge={huge} tmpfs /{huge}")
        return vm

    def await_complaint(self, agent, words):
        wait_for(lambda: words in agent.log(), what=f"the agent to say {words!r}")

    def test_each_kind_lands_on_host_huge_frames(self):
        vm = self.guest("advise", device="promote=off", prealloc=True)
        kinds = ("anon", "sysv", "memfd", "/advise/file")
        sharers = {kind: Sharer(vm, kind) for kind in kinds}
        refused = Sharer(vm, "/never/file")
        scenarios.scatter_host_pages(vm)
        agent = Agent(vm)
        for kind, sharer in sharers.items():
            wait_for(sharer.is_aligned, seconds=120, pause=1, what=kind)
            self.assertNotIn("wrong", sharer.output())
        self.await_complaint(agent, "remount it with huge=advise")
        self.assertEqual(set(refused.frames()), {None})

    def test_never_and_deny_are_heeded(self):
        vm = self.guest("advise")
        # Mapped while that was allowed, so only the agent's restraint keeps them small
        anon, mounted = Sharer(vm, "anon"), Sharer(vm, "/advise/file")
        vm.shell.run(f"echo deny >{THP}/shmem_enabled")
        agent = Agent(vm, config="")
        self.await_complaint(agent, "write advise to")
        self.assertNotIn("promote pid", agent.log())

        vm.shell.run(f"echo never >{THP}/shmem_enabled")
        wait_for(mounted.is_aligned, what="the file on a mount that allows huge pages")
        self.assertEqual(set(anon.frames()), {None})

        vm.shell.run(f"echo advise >{THP}/shmem_enabled")
        wait_for(anon.is_aligned, what="the anonymous memory")
