# SPDX-License-Identifier: GPL-2.0-or-later
"""Plays a host that wants memory back, since this machine's KSM and swap are not ours to change."""

from harness.base.waiting import wait_for
from harness.machines.host import Channel
from harness.machines.vm import Vm
from harness.peers.fake_device import FakeDevice
from harness.peers.qtest_guest import (
    FLAG_PROMOTING,
    FLAG_RESET,
    FLAG_SAVING,
    FLAG_SHORT,
    HEADER,
    HOST_BASE,
    HOST_HUGE,
    RUN,
)
from harness.peers.qtest_virtio import Bus

FLAGS = {"ample": 0, "saving": FLAG_SAVING, "short": FLAG_SAVING | FLAG_SHORT}


class LevelTeller:
    """For a VM that was started with `qtest_args(channel)`."""

    _device: FakeDevice

    def __init__(self, vm: Vm, channel: Channel) -> None:
        self._vm, self._bus = vm, Bus(channel.connection)

    def take_over(self) -> None:
        """Call it each time that the driver has been loaded."""
        self._device = FakeDevice(self._vm, self._bus)

    def tell(self, level: str, split: int = 0, frames: int = 512) -> None:
        """The first `split` frames are host-split, and the others host-huge."""
        spans = ((0, split, HOST_BASE), (split, frames - split, HOST_HUGE))
        runs = [RUN.pack(first, count, state, 0) for first, count, state in spans if count]
        header = HEADER.pack(1, FLAG_RESET | FLAG_PROMOTING | FLAGS[level], len(runs))
        self._device.host_queue.send(header + b"".join(runs))
        wait_for(lambda: self._vm.driver_state()["level"] == level, what=f"the level {level}")
