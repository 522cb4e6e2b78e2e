# SPDX-License-Identifier: GPL-2.0-or-later
"""VMs on the distribution's QEMU, with or without the launcher."""

from pathlib import Path
from typing import Any

from harness.base import paths

PLAIN: dict[str, Any] = {"device": None, "program": paths.STOCK_QEMU}


def launched(*flags: str, runtime_dir: Path = Path("/nonexistent")) -> dict[str, Any]:
    """What Vm needs. Without a `runtime_dir`, it finds no daemon."""
    return PLAIN | {"prefix": [str(paths.LAUNCHER), f"--runtime-dir={runtime_dir}", *flags]}
