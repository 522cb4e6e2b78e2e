# SPDX-License-Identifier: GPL-2.0-or-later
"""What tests ask of a libvirt daemon, wherever it runs."""

from abc import ABC, abstractmethod
from pathlib import Path


class LibvirtError(Exception):
    """virsh or the daemon failed. The message holds what it printed."""


class LibvirtClient(ABC):
    # Where the daemon's "/" is for us, and a folder under it that its QEMUs can read
    root: Path
    shared: Path

    @abstractmethod
    def virsh(self, *args: str | Path, stdin: str = "") -> str:
        """Run one virsh command and return its output. `stdin` is the file /dev/stdin."""

    def define(self, xml: str) -> None:
        self.virsh("define", "/dev/stdin", stdin=xml)

    def hugepage_stats(self, domain: str) -> dict[str, str]:
        """The fields of `virsh domstats --hugepage`, without their common prefix."""
        lines = self.virsh("domstats", "--hugepage", domain).splitlines()
        fields = (line.strip().partition("=") for line in lines)
        return {key.removeprefix("hugepage."): value for key, equals, value in fields if equals}

    def taints(self, domain: str) -> list[str]:
        lines = self.virsh("dominfo", domain).splitlines()
        return [line.partition("tainted: ")[2] for line in lines if "tainted: " in line]
