# SPDX-License-Identifier: GPL-2.0-or-later
"""Starts machines from the saved state of one that has booted, which is far quicker."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from harness.base import paths
from harness.base.locking import locked
from harness.machines import migration
from harness.machines.machine import Machine

FOLDER = paths.PAIR_BUILD / "saved"
SomeMachine = TypeVar("SomeMachine", bound=Machine)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _use_mapped_ram(machine: Machine, state: bool = True) -> None:
    """With this format, a restore leaves empty pages untouched, as a boot does."""
    capability = {"capability": "mapped-ram", "state": state}
    machine.qmp("migrate-set-capabilities", capabilities=[capability])


def _save(machine: Machine, image: Path) -> None:
    partial = image.with_suffix(".partial")
    try:
        machine.wait_for_boot()
        machine.qmp("stop")
        _use_mapped_ram(machine)
        machine.qmp("migrate-set-parameters", max_bandwidth=migration.UNLIMITED)
        machine.qmp("migrate", uri=f"file:{partial}")
        migration.await_status(machine, "completed")
    finally:
        machine.stop()
    partial.rename(image)


def start(
    shape: object,
    files: Sequence[Path],
    boot: Callable[[], Machine],
    receive: Callable[[Sequence[str]], SomeMachine],
) -> SomeMachine:
    """Returns a running machine. The first call for a `shape` has to `boot` one and save it.

    `shape` stands for all that the guest can see of the machine, and `files` are what it boots
    from. `receive` starts QEMU with some more arguments.
    """
    harness = sorted(Path(__file__).parent.glob("*.py"))
    stamps = [(path, path.stat().st_mtime_ns) for path in (paths.QEMU, *harness, *files)]
    # The name of a root file system ends in a digest of its contents.
    kind = _digest((shape, [path.with_name(path.name.partition(".")[0]) for path in files]))
    image = FOLDER / f"{kind}.{_digest(stamps)}.image"
    FOLDER.mkdir(exist_ok=True)
    with locked(FOLDER / f"{kind}.lock"):
        if not image.exists():
            for outdated in FOLDER.glob(f"{kind}.*.image"):
                outdated.unlink()
            _save(boot(), image)

    machine = receive(migration.INCOMING)
    _use_mapped_ram(machine)
    machine.qmp("migrate-incoming", uri=f"file:{image}")
    migration.await_status(machine, "completed")
    _use_mapped_ram(machine, False)
    machine.qmp("cont")
    return machine
