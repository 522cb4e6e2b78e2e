# SPDX-License-Identifier: GPL-2.0-or-later
"""Prints an exchange between today's device and today's daemon. Run it once for a new version."""

import os
import socket
import subprocess
import threading

from harness.base import paths
from harness.base.waiting import wait_for
from harness.machines.host import LocalHost
from harness.peers import old_link
from harness.peers.link import HEADER, Link, NodeReport, Type
from harness.peers.old_link_vm import start_vm

VERSION = subprocess.check_output([paths.CTL, "--version"], text=True).split()[-1]
HEADING = f"""\
# An exchange between the device and the daemon of release {VERSION}, by record-link.py.
# Never change it: tests/host/test_compat.py and tests/avocado/daemon_link.py replay it.
# Each line is one message, in hex."""


def relay(source: Link, sink: Link, heard: list[bytes], host: LocalHost) -> None:
    while header := source.socket.recv(HEADER.size, socket.MSG_WAITALL):
        _, fixed_size, item_size, count = HEADER.unpack(header)
        data = header + source.socket.recv(fixed_size + item_size * count, socket.MSG_WAITALL)
        if (message := old_link.parse(data)).kind == Type.LAYOUT:
            old_link.fake_host(host.scratch, os.getpid(), message)
        heard.append(data)
        sink.socket.sendall(data)


def record(host: LocalHost) -> list[bytes]:
    folder = host.scratch
    places = [f"--runtime-dir={folder}", f"--root={folder}"]
    (folder / "config").write_text(old_link.CONFIG)
    host.start([paths.ACTIVATE, folder / "observer.sock", paths.OBSERVER, *places], folder / "log")
    host.start([paths.DAEMON, *places, f"--config={folder}/config"], folder / "log")
    wait_for((folder / "admin.sock").exists, what="the daemon")

    with socket.create_server(str(folder / "relay"), family=socket.AF_UNIX) as server:
        vm = start_vm(host, folder / "relay")
        ends = Link(server.accept()[0]), Link.connect(folder / "vm.sock")
    heard: list[bytes] = []
    for source, sink in (ends, ends[::-1]):
        source.socket.settimeout(None)
        threading.Thread(target=relay, args=(source, sink, heard, host), daemon=True).start()

    def all_is_reported() -> bool:
        reports = [old_link.parse(data) for data in heard if data[0] == Type.REPORT]
        return any(node.held_idle == 6 for report in reports for node in report.items(NodeReport))

    wait_for(all_is_reported, what="the VM to hold its budget, and to turn cold")
    for command in (["map"], ["explain", str(old_link.EXPLAINED_FRAME)]):
        argv = [str(paths.CTL), *places, command[0], old_link.NAME, *command[1:]]
        subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    exchange = heard.copy()
    vm.stop()
    return exchange


if __name__ == "__main__":
    with LocalHost() as local:
        lines = [f"{Type(data[0]).name} {data.hex()}" for data in record(local)]
    print(HEADING, *lines, sep="\n")
