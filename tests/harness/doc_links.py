# SPDX-License-Identifier: GPL-2.0-or-later
"""Checks that the links in the given Markdown files lead to files and headings that exist."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def _prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def _anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", _prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", _prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in _anchors(target)):
            yield link


if __name__ == "__main__":
    found = [
        f"{page}: {link} leads nowhere" for page in sys.argv[1:] for link in broken(Path(page))
    ]
    sys.exit("\n".join(found) or None)
