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
    HOST_HUGE,
    RUN,
)
from harness.peers.qtest_virtio import Bus

FLAGS = {"saving": FLAG_SAVING, "short": FLAG_SAVING | FLAG_SHORT}


class LevelTeller:
    """For a VM of 1 GiB that was started with `qtest_args(channel)`."""

    _device: FakeDevice

    def __init__(self, vm: Vm, channel: Channel) -> None:
        self._vm, self._bus = vm, Bus(channel.connection)

    def take_over(self) -> None:
        """Call it each time that the driver has been loaded."""
        self._device = FakeDevice(self._vm, self._bus)

    def tell(self, level: str) -> None:
        header = HEADER.pack(1, FLAG_RESET | FLAG_PROMOTING | FLAGS[level], 1)
        self._device.host_queue.send(header + RUN.pack(0, 512, HOST_HUGE, 0))
        wait_for(lambda: self._vm.driver_state()["level"] == level, what=f"the level {level}")
