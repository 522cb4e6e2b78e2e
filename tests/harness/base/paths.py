# SPDX-License-Identifier: GPL-2.0-or-later
"""Where scripts/bootstrap leaves things."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build"
# Each pair of QEMU and libvirt goes by its QEMU's version. The first is the default.
PAIRS = re.findall(r"^[\d.]+", (ROOT / "scripts/pairs.txt").read_text(), re.MULTILINE)
PAIR = os.environ.get("VHP_PAIR") or PAIRS[0]
PAIR_BUILD = BUILD if PAIRS[0] == PAIR else BUILD / PAIR
QEMU = Path(os.environ.get("VHP_QEMU") or PAIR_BUILD / "bin/qemu-system-x86_64")
DAEMON = BUILD / "bin/virtio-hugepaged"
OBSERVER = BUILD / "bin/virtio-hugepage-observer"
CTL = BUILD / "bin/hugepagectl"
LAUNCHER = Path(os.environ.get("VHP_LAUNCHER") or BUILD / "bin/virtio-hugepage-run")
LAUNCHER_LIBRARY = BUILD / "bin/libvirtio-hugepage-run.so"
# A version that scripts/steps/stock-qemu has fetched, or a program. By default, the installed one.
STOCK_VERSION = os.environ.get("VHP_STOCK_QEMU") or "/usr/bin/qemu-system-x86_64"
STOCK_QEMU = (
    Path(STOCK_VERSION)
    if "/" in STOCK_VERSION
    else BUILD / "stock" / STOCK_VERSION / "usr/bin/qemu-system-x86_64"
)
ACTIVATE = BUILD / "meson/tests/programs/activate"
FRAGMENTER = BUILD / "meson/tests/programs/fragmenter"
HOG = BUILD / "meson/tests/programs/hog"
HOSTPROBE = BUILD / "meson/tests/programs/hostprobe"
PICKER = BUILD / "meson/tests/programs/picker"
LOCATE = BUILD / "meson/tests/programs/locate"
ATTACH = BUILD / "bin/virtio-hugepage-attach"
VMM = BUILD / "meson/tests/programs/vmm"
SPLITTER = BUILD / "meson/tests/programs/splitter"
SHARER = BUILD / "meson/tests/programs/sharer"
SIMULATOR = BUILD / "meson/bench/simulator/simulator"
TIMING = BUILD / "meson/tests/programs/timing"
WORKLOAD = BUILD / "meson/tests/programs/workload"
APPARMOR_PARSER = BUILD / "tools/apparmor_parser"
APPARMOR_RULES = ROOT / "libvirt-xml/apparmor/virtio-hugepage"
FIRMWARE_FOLDERS = [
    Path("/usr/share/seabios"),
    Path("/usr/share/qemu"),
    PAIR_BUILD / "qemu/src/pc-bios",
]


@dataclass(frozen=True)
class Kernel:
    """A guest kernel in build/guest."""

    release: str

    @staticmethod
    def default() -> "Kernel":
        return Kernel((BUILD / "guest/default").read_text().strip())

    @staticmethod
    def find(prefix: str) -> "Kernel":
        """The kernel whose release starts with `prefix`, such as "6.1."."""
        images = sorted((BUILD / "guest").glob(f"{prefix}*/vmlinuz"))
        if len(images) != 1:
            raise FileNotFoundError(
                f"build/guest has {len(images)} kernels named {prefix}*; "
                "run scripts/steps/guest-kernel with the series, then scripts/steps/module"
            )
        return Kernel(images[0].parent.name)

    @staticmethod
    def for_guests() -> "Kernel":
        """The one that VHP_KERNEL names, or else the default."""
        prefix = os.environ.get("VHP_KERNEL")
        return Kernel.find(prefix) if prefix else Kernel.default()

    @property
    def has_kasan(self) -> bool:
        return self.release.startswith("debug-")

    def memory_mib(self, wanted: int) -> int:
        """The RAM that leaves a guest as much as it would have without KASAN's shadow"""
        return wanted * 9 // 8 + 64 if self.has_kasan else wanted

    @property
    def image(self) -> Path:
        return BUILD / "guest" / self.release / "vmlinuz"

    @property
    def driver(self) -> Path:
        return self.image.with_name("virtio_hugepage.ko")

    @property
    def modules(self) -> Path:
        return self.image.with_name("modules")
