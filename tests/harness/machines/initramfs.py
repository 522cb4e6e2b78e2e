# SPDX-License-Identifier: GPL-2.0-or-later
"""Builds the small root file systems that our VMs run from."""

import hashlib
import lzma
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from harness.base import paths
from harness.base.locking import locked
from harness.base.paths import Kernel

# Built into some kernels, and modules in others
BOOT_MODULES = ("virtio_pci", "virtio_console")
DISK_MODULES = ("virtio_blk", "ext4", "crc32c_generic")
AGENT = paths.BUILD / "guest/virtio-hugepage-agent"
SERVERS = paths.BUILD / "servers"


def _output(*argv: str | Path) -> str:
    return subprocess.run(argv, capture_output=True, text=True, check=False).stdout


def _libraries(*ldd: str | Path) -> list[str]:
    return re.findall(r"^\t(?:\S+ => )?(/\S+)", _output(*ldd), re.MULTILINE)


def with_libraries(*programs: Path) -> dict[str, Path]:
    """The programs and what they are linked to, each at the path that it has here."""
    libraries = map(Path, _libraries("ldd", *programs))
    return {str(path): path for path in (*programs, *libraries)}


def with_own_loader(program: Path) -> dict[str, Path]:
    """The same, for a program whose C library may be newer than that of ldd"""
    libraries = map(Path, _libraries("env", "LD_TRACE_LOADED_OBJECTS=1", program))
    return {str(path): path for path in (program, *libraries)}


def _read_module(path: Path) -> bytes:
    if path.suffix == ".zst":
        return subprocess.run(["zstd", "-dc", path], capture_output=True, check=True).stdout
    return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()


def _add_modules(root: Path, kernel: Kernel, names: Iterable[str]) -> None:
    """Copies those that the kernel has as modules, with a modules.dep for busybox's modprobe."""
    available = {
        path.name.split(".")[0].replace("-", "_"): path
        for path in kernel.modules.resolve().rglob("*.ko*")
    }
    folder = root / "lib/modules" / kernel.release
    folder.mkdir(parents=True)
    needs: dict[str, list[str]] = {}

    def add(name: str) -> list[str]:
        if name not in needs:
            image = _read_module(available[name])
            (folder / f"{name}.ko").write_bytes(image)
            found = re.search(rb"\0depends=([^\0]+)", image)
            direct = found[1].decode().replace("-", "_").split(",") if found else []
            needs[name] = [each for other in direct for each in (other, *add(other))]
        return needs[name]

    for name in names:
        if name in available:
            add(name)
    (folder / "modules.dep").write_text(
        "".join(
            f"{name}.ko:{''.join(f' {other}.ko' for other in others)}\n"
            for name, others in needs.items()
        )
    )


def build(name: str, kernel: Kernel, files: dict[str, Path], modules: Iterable[str] = ()) -> Path:
    """An archive of busybox, our init, `files` and `modules`. It is built once per content."""
    busybox = shutil.which("busybox")
    if not busybox:
        raise FileNotFoundError("busybox is not installed")
    files = {
        **with_libraries(Path(busybox)),
        "/bin/busybox": Path(busybox),
        "/init": Path(__file__).with_name("init"),
        **files,
    }
    modules = (*BOOT_MODULES, *modules)
    stamps = [(target, source.stat().st_mtime_ns) for target, source in files.items()]
    key = hashlib.sha256(repr((stamps, modules)).encode()).hexdigest()[:16]
    folder = paths.BUILD / "initramfs" / kernel.release
    archive = folder / f"{name}.{key}.cpio"
    folder.mkdir(parents=True, exist_ok=True)
    # Tests run side by side, and a second builder would replace the archive that the first boots.
    with locked(folder / f"{name}.lock"):
        if not archive.exists():
            for old in folder.glob(f"{name}.*.cpio"):
                old.unlink()
            _pack(archive, kernel, files, modules)
    return archive


def _pack(archive: Path, kernel: Kernel, files: dict[str, Path], modules: Iterable[str]) -> None:
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        root = Path(scratch, "root")
        for target, source in files.items():
            copy = root / target.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
        _add_modules(root, kernel, modules)
        listing = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        subprocess.run(
            ["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", "../archive"],
            input=listing.encode(),
            cwd=root,
            check=True,
        )
        Path(scratch, "archive").rename(archive)


def guest_files(kernel: Kernel) -> dict[str, Path]:
    return {
        "/bin/workload": paths.WORKLOAD,
        "/bin/virtio-hugepage-agent": AGENT,
        "/virtio_hugepage.ko": kernel.driver,
    }


def for_guest(kernel: Kernel, more: dict[str, Path] | None = None) -> Path:
    name = "-".join(["guest", *(Path(target).name for target in more or ())])
    files = guest_files(kernel) | (more or {})
    return build(name, kernel, files, ["virtio_balloon", "virtio_mem"])


def with_driver(name: str, kernel: Kernel, driver: Path) -> Path:
    return build(name, kernel, guest_files(kernel) | {"/virtio_hugepage.ko": driver})


def fetch_servers() -> None:
    subprocess.run([paths.ROOT / "scripts/steps/servers"], check=True)


def server_libraries(*programs: Path) -> dict[str, Path]:
    """What programs from build/servers are linked to, each at its path in a guest"""
    unpacked = f"LD_LIBRARY_PATH={SERVERS}/usr/lib/x86_64-linux-gnu"
    libraries = _libraries("env", unpacked, "ldd", *programs)
    return {library.removeprefix(str(SERVERS)): Path(library) for library in libraries}


def _servers(*names: str) -> dict[str, Path]:
    fetch_servers()
    # Debian's redis-server is a link to this one, which goes by the name that it is run as.
    programs = {"redis-server": "redis-check-rdb"}
    files = {f"/bin/{name}": SERVERS / "usr/bin" / programs.get(name, name) for name in names}
    return files | server_libraries(*files.values())


def for_redis(kernel: Kernel) -> Path:
    return build("redis", kernel, guest_files(kernel) | _servers("redis-server", "redis-cli"))


def for_stress(kernel: Kernel) -> Path:
    return build("stress", kernel, guest_files(kernel) | _servers("stress-ng"), ["zram"])


def for_benchmark(kernel: Kernel) -> Path:
    files = _servers("redis-server", "redis-cli", "redis-benchmark", "memcached", "memcaslap")
    tools = (paths.FRAGMENTER, paths.HOSTPROBE, paths.LOCATE, paths.TIMING)
    files |= {f"/bin/{tool.name}": tool for tool in tools}
    return build(
        "benchmark", kernel, guest_files(kernel) | files, ["virtio_balloon", *DISK_MODULES]
    )
