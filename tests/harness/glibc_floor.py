# SPDX-License-Identifier: GPL-2.0-or-later
"""Checks that the programs named as arguments need no glibc newer than Enterprise Linux 9's."""

import re
import subprocess
import sys
from pathlib import Path

FLOOR = (2, 34)


def _is_too_new(version: str) -> bool:
    """A version without a number, such as ABI_DT_RELR, is newer than the floor too."""
    return not version[0].isdigit() or tuple(map(int, version.split("."))) > FLOOR


def problems(program: Path) -> list[str]:
    listing = subprocess.check_output(
        ["readelf", "--wide", "--dyn-syms", "--version-info", program], text=True
    )
    found = []
    for version in filter(_is_too_new, re.findall(r"Name: GLIBC_(\S+)", listing)):
        symbols = re.findall(rf"(\w+)@GLIBC_{re.escape(version)}\s", listing)
        found.append(f"{program} needs GLIBC_{version}: {' '.join(symbols)}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(line for name in sys.argv[1:] for line in problems(Path(name))) or None)
