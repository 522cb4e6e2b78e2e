# SPDX-License-Identifier: GPL-2.0-or-later
"""The VMs behind the device's recordings in tests/compat.

Run as a module, it makes the recordings for a new version. A released one never changes.
"""

import json
import lzma
import re
import sys
import time
from typing import Any

from harness.base.paths import ROOT
from harness.base.waiting import wait_for
from harness.machines import migration
from harness.machines.host import Host, LocalHost
from harness.machines.probe import HostProbe
from harness.machines.vm import Vm
from harness.peers.qtest_guest import HOT, HUGE, QtestGuest, Run
from harness.report import running

FOLDER = ROOT / "tests/compat"
CONFIG_BYTES = 24
SAVED_FRAMES = range(2, 6)
EXCHANGE_MIB = 256
FIGURES = ("guest-huge", "booked", "rejected-requests")


def saved_vm_options(host: Host, *more: str) -> dict[str, Any]:
    """The firmware is part of a saved VM, so this one has none."""
    bios = host.new_path("bios")
    bios.write_bytes(bytes(1 << 16))
    return {"memory_mib": 16, "args": ["-bios", bios, *more]}


def record_state(host: Host, version: str) -> None:
    vm = QtestGuest(host, **saved_vm_options(host)).drive()
    vm.fill(SAVED_FRAMES, 0x5A)
    vm.report(Run(SAVED_FRAMES.start, len(SAVED_FRAMES), HUGE, HOT))
    wait_for(lambda: vm.query().get("aligned") == len(SAVED_FRAMES), what="the report")
    stream = host.new_path("stream")
    migration.save(vm, stream)
    (FOLDER / f"device-{version}.state.xz").write_bytes(lzma.compress(stream.read_bytes()))
    vm.stop()


def _messages(vm: Vm, queue: str) -> list[str]:
    return re.findall(rf"virtio_hugepage_dump {queue} (.*)", vm.logs())


def record_exchange(host: Host, version: str) -> None:
    options = {"memory_mib": EXCHANGE_MIB, "prealloc": True, "device": "promote=off"}
    with running(host, driver=False, args=["-trace", "virtio_hugepage_dump"], **options) as vm:
        split = HostProbe(vm).split_share(0.6)
        wait_for(lambda: vm.query()["host-huge"] <= 128 - len(split), what="a scan")
        vm.enable_thp()
        vm.load_driver()
        wait_for(lambda: vm.query()["booked"] > 16, what="bookings")
        vm.workload.do("alloc heap 32 huge", "hot heap")
        wait_for(vm.query, lambda info: info["aligned"] >= 12, what="the heap")
        vm.qmp("stop")
        time.sleep(1)
        info = vm.query()
        recording = {queue: _messages(vm, queue) for queue in ("host", "guest")}
        vm.qmp("cont")
    qtest_guest = QtestGuest(host).drive()
    document = {
        "config": qtest_guest.function.config(CONFIG_BYTES).hex(),
        **recording,
        "figures": {name: info[name] for name in FIGURES},
    }
    qtest_guest.stop()
    (FOLDER / f"virtio-{version}.json").write_text(json.dumps(document, indent=1) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m harness.compat VERSION")
    with LocalHost() as local:
        record_state(local, sys.argv[1])
        record_exchange(local, sys.argv[1])
