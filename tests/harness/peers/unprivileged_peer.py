# SPDX-License-Identifier: GPL-2.0-or-later
"""A process of another user, which the daemon takes for a QEMU. It needs root or sudo.

The daemon knows a peer by who connected its socket. So this process only connects, and hands the
socket to the test.
"""

import contextlib
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

NOBODY = 65534
FLOOD = b"flood "


class UnprivilegedPeer:
    def __init__(self, runtime_dir: Path) -> None:
        for name in ("vm.sock", "admin.sock"):
            (runtime_dir / name).chmod(0o666)
        runtime_dir.chmod(0o755)
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        as_root = ["sudo"] if os.geteuid() else []
        with theirs:
            self._process = subprocess.Popen(
                [*as_root, sys.executable, "-I", __file__, str(runtime_dir)], stdin=theirs.fileno()
            )
        self.pid = int(self._control.recv(99))

    def connect(self, name: str = "vm.sock") -> socket.socket:
        """Ends a flood too."""
        self._control.send(name.encode())
        return socket.socket(fileno=socket.recv_fds(self._control, 1, 1)[1][0])

    def flood(self, data: bytes) -> None:
        """Starts to connect, send `data` and hang up, over and over."""
        self._control.send(FLOOD + data)

    def close(self) -> None:
        self._control.close()
        self._process.wait()


def _serve(control: socket.socket) -> None:
    control.send(b"%d" % os.getpid())
    while order := control.recv(4096):
        if not order.startswith(FLOOD):
            with socket.socket(socket.AF_UNIX) as peer:
                peer.connect(order)
                socket.send_fds(control, [b"."], [peer.fileno()])
            continue
        while not select.select([control], [], [], 0)[0]:
            with socket.socket(socket.AF_UNIX) as peer, contextlib.suppress(ConnectionError):
                peer.connect("vm.sock")
                peer.send(order.removeprefix(FLOOD))


if __name__ == "__main__":
    # socket.send_fds() imports it late, when Python's own files may be out of reach.
    import array  # noqa: F401

    os.chdir(sys.argv[1])
    os.setuid(NOBODY)
    _serve(socket.socket(fileno=0))
