# SPDX-License-Identifier: GPL-2.0-or-later
"""A disk with Debian's PostgreSQL, a database for it and a JVM, and guests that mount it."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness.base import paths
from harness.base.locking import locked
from harness.base.paths import Kernel
from harness.machines import initramfs
from harness.machines.host import LocalHost
from harness.machines.initramfs import DISK_MODULES, SERVERS
from harness.machines.vm import Vm, best_accel

# 15 MiB each, so the accounts do not fit in the default 128 MiB of buffers.
SCALE = 15
ACCOUNTS = SCALE * 100_000
ROOT = "/srv"
# Runs a command from the disk. The name of the user follows.
ENTER = f"chroot {ROOT} /bin/busybox start-stop-daemon -S -p /none -c"
HEAP_SOURCE = paths.ROOT / "tests/programs/Heap.java"


def _only(pattern: str) -> Path:
    (found,) = {path.resolve() for path in SERVERS.glob(pattern)}
    return found


def _fill_root(root: Path) -> None:
    postgres, jvm = _only("usr/lib/postgresql/*"), _only("usr/lib/jvm/java-*")
    for folder in (postgres, _only("usr/share/postgresql/*"), jvm, _only("etc/java-*")):
        skipped = shutil.ignore_patterns("llvmjit*", "bitcode", "man", "docs")
        shutil.copytree(folder, root / folder.relative_to(SERVERS), symlinks=True, ignore=skipped)

    programs = [postgres / "bin" / name for name in ("postgres", "initdb", "pgbench", "psql")]
    programs += [jvm / "bin/java", jvm / "lib/server/libjvm.so"]
    files = initramfs.server_libraries(*programs)
    files["/bin/busybox"] = Path(shutil.which("busybox") or "busybox")
    for target, source in files.items():
        copy = root / target.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    for name in ("dev", "proc", "sys", "tmp", "data"):
        (root / name).mkdir()
    (root / "bin/sh").symlink_to("busybox")
    (root / "pg").symlink_to(postgres.relative_to(SERVERS) / "bin")
    (root / "jvm").symlink_to(jvm.relative_to(SERVERS) / "bin")
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\npostgres:x:70:70::/data:/bin/sh\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    javac = [str(jvm / "bin/java"), "-m", "jdk.compiler/com.sun.tools.javac.Main"]
    subprocess.run([*javac, "-d", root, HEAP_SOURCE], check=True)


def _root_file_system() -> Path:
    kernel = Kernel.for_guests()
    files = initramfs.guest_files(kernel) | {"/bin/locate": paths.LOCATE}
    return initramfs.build("servers", kernel, files, DISK_MODULES)


def _drive(image: Path) -> str:
    return f"file={image},format=raw,if=virtio,cache=unsafe"


def as_postgres(program: str, arguments: str) -> str:
    return f"{ENTER} postgres -x /pg/{program} -- {arguments}"


def mount(vm: Vm) -> None:
    vm.shell.run(
        f"[ -d {ROOT} ] || {{ modprobe -qa {' '.join(DISK_MODULES)};"
        f" mkdir {ROOT} && mount -t ext4 /dev/vda {ROOT}"
        f" && for f in dev proc sys; do mount --bind /$f {ROOT}/$f; done"
        " && mkdir -p /dev/shm && chmod 1777 /dev/shm && ifconfig lo up; }"
    )


def _create_database(image: Path) -> None:
    """In a guest, so that no server ever runs on the machine itself."""
    with LocalHost(best_accel()) as host:
        vm = Vm(host, device=None, root=_root_file_system(), args=["-drive", _drive(image)])
        try:
            mount(vm.boot())
            vm.shell.run(f"chown 70:70 {ROOT}/data && chmod 1777 {ROOT}/tmp")
            for program, arguments in (
                ("initdb", "--no-sync --no-locale --data-checksums /data"),
                ("pg_ctl", "start -D /data -l /tmp/log -o '-F -k /tmp'"),
                ("pgbench", f"-h /tmp -i -q -s {SCALE}"),
                ("psql", "-h /tmp -c 'create extension amcheck'"),
                ("pg_ctl", "stop -D /data -t 600"),
            ):
                vm.shell.run(as_postgres(program, arguments), 900)
            vm.shell.run(f"mount -o remount,ro {ROOT}")
        finally:
            vm.stop()


def _image() -> Path:
    """It is built once for each version of its contents."""
    recipe = Path(__file__).read_bytes() + HEAP_SOURCE.read_bytes()
    image = SERVERS / f"{hashlib.sha256(recipe).hexdigest()[:16]}.img"
    if image.exists():
        return image
    for old in SERVERS.glob("*.img"):
        old.unlink()
    with tempfile.TemporaryDirectory(dir=SERVERS) as scratch:
        root, fresh = Path(scratch, "root"), Path(scratch, "image")
        _fill_root(root)
        subprocess.run(["/sbin/mke2fs", "-q", "-t", "ext4", "-d", root, fresh, "2G"], check=True)
        _create_database(fresh)
        fresh.rename(image)
    return image


def image() -> Path:
    # Tests run side by side.
    with locked(paths.BUILD / "servers.lock"):
        initramfs.fetch_servers()
        return _image()


def disk() -> str:
    """For QEMU's -drive. What a guest writes to it ends with the guest."""
    return f"{_drive(image())},snapshot=on"


def vm_options(**options: Any) -> dict[str, Any]:
    """Adds what Vm needs for the disk."""
    drive = ["-drive", disk()]
    return options | {"root": _root_file_system(), "args": [*options.get("args", ()), *drive]}
