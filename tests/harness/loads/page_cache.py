# SPDX-License-Identifier: GPL-2.0-or-later
"""Files in a guest's page cache, which only read(2) uses."""

from pathlib import Path

from harness.base import paths
from harness.base.paths import Kernel
from harness.loads.agent import start_in_background
from harness.machines import initramfs
from harness.machines.probe import Pages, locate
from harness.machines.vm import Vm

MODULES = ("loop", "ext4", "crc32c_generic")
MGLRU = "/sys/kernel/mm/lru_gen/enabled"


def root_file_system() -> Path:
    kernel = Kernel.for_guests()
    files = initramfs.guest_files(kernel) | {"/bin/locate": paths.LOCATE}
    return initramfs.build("page-cache", kernel, files, MODULES)


def mount(vm: Vm, mib: int = 8) -> None:
    """A file system on /mnt that needs no disk. Larger files must be sparse."""
    vm.shell.run(
        f"modprobe -qa {' '.join(MODULES)}; mkdir /mnt && truncate -s {mib}M /tmp/disk"
        " && mke2fs -F -b 4096 /tmp/disk && losetup /dev/loop0 /tmp/disk"
        " && mount -t ext4 /dev/loop0 /mnt"
    )


class CachedFile:
    """It has been read so often that the kernel counts no further."""

    def __init__(self, vm: Vm, name: str, mib: int) -> None:
        self._vm = vm
        self._read = f"dd if=/mnt/{name} of=/dev/null bs=1M 2>/dev/null"
        vm.shell.run(f"truncate -s {mib}M /mnt/{name} && for i in $(seq 6); do {self._read}; done")
        self.pages: Pages = locate(vm, f"file /mnt/{name}")

    def keep_reading(self) -> None:
        start_in_background(self._vm, f"while {self._read}; do sleep 1; done")

    def whole_frames(self) -> set[int]:
        return {frame for frame, pages in self.pages.items() if pages == 512}
