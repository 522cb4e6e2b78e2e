# SPDX-License-Identifier: GPL-2.0-or-later
"""The manual's examples, so that a test can run them as they are written."""

import logging
import re
import shlex

from harness.base.channel import CommandError, Shell
from harness.base.paths import ROOT

# Their status is 1 if the host has a fault, or if the log is clean.
MAY_SAY_NO = ("hugepagectl doctor", "dmesg | grep")
COMMAND_SECONDS = 1200
LOG = logging.getLogger("avocado.test")


def _text(page: str) -> str:
    """`page` is relative to docs/. With "#Heading" after it, it stands for that section."""
    name, _, heading = page.partition("#")
    text = (ROOT / "docs" / name).read_text()
    if not heading:
        return text
    section = rf"^#+ {re.escape(heading)}\n(.*?)(?=^##+ |\Z)"
    if not (found := re.search(section, text, re.MULTILINE | re.DOTALL)):
        raise LookupError(f"{name} has no section {heading!r}")
    return found[1]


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


def type_in(shell: Shell, command: str, folder: str = "/") -> str:
    """Runs a command as an operator would, who answers yes if it asks. Returns what it printed."""
    typed = f"echo y | env -C {folder} bash -c {shlex.quote(command)}"
    script = f"{typed} >/tmp/said 2>&1; echo $?; cat /tmp/said"
    status, _, output = shell.run(script, COMMAND_SECONDS).partition("\n")
    LOG.info("$ %s\n%s", command, output)
    if status not in (("0", "1") if command.startswith(MAY_SAY_NO) else ("0",)):
        raise CommandError(f"{command!r} ended with {status}: {output}")
    return output
