# SPDX-License-Identifier: GPL-2.0-or-later
"""The VM of the recorded exchange."""

from pathlib import Path

from harness.machines.host import Host
from harness.peers.old_link import NAME, USED_FRAMES, UUID
from harness.peers.qtest_guest import HOT, HUGE, QtestGuest, Run


def start_vm(host: Host, socket: Path) -> QtestGuest:
    """Its guest has huge pages in USED_FRAMES."""
    vm = QtestGuest(
        host,
        memory_mib=64,
        device="chardev=daemon,weight=200,budget=40M",
        args=["-name", NAME, "-uuid", UUID, "-chardev", f"socket,id=daemon,path={socket}"],
    )
    vm.fill(USED_FRAMES)
    vm.drive().report(Run(USED_FRAMES.start, len(USED_FRAMES), HUGE, HOT))
    return vm
