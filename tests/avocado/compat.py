# SPDX-License-Identifier: GPL-2.0-or-later
"""Today's device with what earlier releases saved and said."""

import json
import lzma

from harness import compat
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.machines import migration
from harness.machines.probe import FRAME_BYTES, HostProbe
from harness.peers.qtest_guest import HOST_BASE, HOT, HUGE, Run, unpack
from harness.peers.qtest_virtio import QUEUE_SIZE


class Compat(VmTest):
    """:avocado: enable"""

    def test_saved_state_of_0_1_0(self):
        self.check_saved_state("device-v1.state.xz")

    def test_saved_state_of_0_2_0(self):
        self.check_saved_state("device-0.2.0.state.xz")

    def check_saved_state(self, name):
        stream = self.host.new_path("stream")
        stream.write_bytes(lzma.decompress((compat.FOLDER / name).read_bytes()))
        vm = self.qtest_guest(**compat.saved_vm_options(self.host, *migration.INCOMING))
        migration.restore(vm, stream)
        frames = compat.SAVED_FRAMES
        self.assertEqual(vm.bus.read(frames.stop * FRAME_BYTES - 4, 5), b"\x5a" * 4 + b"\0")

        # The driver goes on where it was.
        vm.host_queue.added, vm.guest_queue.added = QUEUE_SIZE, 1
        HostProbe(vm).split(frames)
        vm.report(Run(frames.start, len(frames), HUGE, HOT))
        wait_for(lambda: HostProbe(vm).host_huge() >= set(frames), what="the promotions")
        vm.fill([frames.stop])
        wait_for(lambda: frames.stop in vm.told_huge(), what="the host map")

    def test_exchange_v1(self):
        recorded = json.loads((compat.FOLDER / "virtio-v1.json").read_text())
        host_map = bytes.fromhex(recorded["host"][0])
        split = [
            frame
            for run in unpack(host_map)
            if run.state == HOST_BASE
            for frame in range(run.first, run.first + run.frames)
        ]
        vm = self.qtest_guest(memory_mib=compat.EXCHANGE_MIB, device="promote=off")
        vm.fill(range(1, 128))
        HostProbe(vm).split(split)
        vm.bus.do("writeb", 0, 1)
        wait_for(lambda: vm.query()["host-huge"] == 128 - len(split), what="a scan")

        # The old driver would hear the same, byte for byte, and be understood.
        vm.drive()
        self.assertEqual(vm.function.config(compat.CONFIG_BYTES).hex(), recorded["config"])
        self.assertEqual(wait_for(vm.listen, what="the host map")[0], host_map)
        for message in recorded["guest"]:
            vm.guest_queue.add(bytes.fromhex(message))
        wait_for(
            lambda: {name: vm.query().get(name) for name in compat.FIGURES},
            lambda figures: figures == recorded["figures"],
            what="the recorded figures",
        )
