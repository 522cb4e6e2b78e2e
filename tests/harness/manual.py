# SPDX-License-Identifier: GPL-2.0-or-later
"""The manual's examples, so that a test can run them as they are written."""

import re

from harness.base.paths import ROOT


def _text(page: str) -> str:
    return (ROOT / "docs" / page).read_text()


def blocks(page: str, language: str) -> list[str]:
    found = re.findall(rf"^```{language}\n(.*?)^```", _text(page), re.MULTILINE | re.DOTALL)
    if not found:
        raise LookupError(f"{page} has no example in {language}")
    return found


def commands(page: str) -> list[str]:
    """Those of its shell examples, in their order"""
    return "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()


def inline_commands(page: str, start: str) -> list[str]:
    """Those in its text and tables that start so"""
    found = re.findall(rf"`({re.escape(start)}[^`]*)`", _text(page))
    if not found:
        raise LookupError(f"{page} has no command that starts with {start!r}")
    return found
