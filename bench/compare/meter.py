# SPDX-License-Identifier: GPL-2.0-or-later
"""The CPU time that goes into huge pages. Every set-up is charged for the same threads."""

import re
import time
from collections import Counter

from compare.rig import Rig
from harness.base.channel import Shell

# The names of the engines' threads, the daemon and the agent all start like this.
OUR_THREADS = "virtio-hugepage"
OTHER_THREADS = "khugepaged|kcompactd|ksmd|kswapd|kdamond|collapse-job|write-job"
# Our module works in unbound kernel workers, so all of those count.
GUEST_WORKERS = "kworker/u"


def _part(task: str, name: str, layer: str) -> str:
    if other := re.match(OTHER_THREADS, name):
        return other[0]
    if layer == "guest":
        return "workers" if name.startswith(GUEST_WORKERS) else "agent"
    process, thread = re.findall(r"\d+", task)
    return "daemon" if process == thread else "engine"


class CpuMeter:
    """Make it before the set-up is activated, so that its start is paid for too."""

    def __init__(self, rig: Rig) -> None:
        self._shells = {rig.host.machine.shell: ""} | {vm.shell: GUEST_WORKERS for vm in rig.vms}
        self._before = self._threads()
        self._since = time.monotonic()

    def _threads(self) -> dict[tuple[Shell, str], tuple[str, int]]:
        found = {}
        for shell, workers in self._shells.items():
            names = "|".join(filter(None, [OTHER_THREADS, OUR_THREADS, workers]))
            text = shell.run(f"grep -sE '^({names})' /proc/[0-9]*/task/*/comm; true")
            comms = dict(re.findall(r"^(\S+)/comm:(.*)", text, re.MULTILINE))
            text = shell.run(f"grep -sH . {' '.join(f'{task}/schedstat' for task in comms)}; true")
            for task, ns in re.findall(r"^(\S+)/schedstat:(\d+)", text, re.MULTILINE):
                found[shell, task] = comms[task], int(ns)
        return found

    def lap(self) -> dict[str, float]:
        """By part, the percent of one CPU since the last lap"""
        threads, now = self._threads(), time.monotonic()
        used: Counter[str] = Counter()
        for (shell, task), (name, ns) in threads.items():
            layer = "guest" if self._shells[shell] else "host"
            before = self._before.get((shell, task), ("", 0))[1]
            used[f"{layer} {_part(task, name, layer)}"] += max(ns - before, 0)
        seconds, self._before, self._since = now - self._since, threads, now
        return {part: round(ns / 1e7 / seconds, 2) for part, ns in sorted(used.items()) if ns}
