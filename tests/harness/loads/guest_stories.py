# SPDX-License-Identifier: GPL-2.0-or-later
"""Seeded stories of a process near its cgroup's limit, in a guest with and without the agent.

Several stories are told side by side, since each step has to wait for the agent.
"""

import random
import re
from collections.abc import Callable, Sequence

from harness.base.channel import CommandError
from harness.loads.agent import Tenant
from harness.loads.stories import Ending
from harness.machines.process import kib_field
from harness.machines.vm import Vm

STEPS = 6
# For page tables, and for what the kernel charges ahead on each CPU
SLACK_MIB = 3
RECLAIM = "reclaim"


def plot(seed: int) -> list[str]:
    """Each step is a line for the workload, or RECLAIM."""
    rand = random.Random(seed)
    whole: list[str] = []

    def allocate(number: int, least_mib: int = 4) -> str:
        name, kind = f"heap{number}", rand.choice(("", "", "/500", "/470", "/200"))
        whole.append(name)
        # While the host saves memory, the agent promotes only the heaps that are read whole.
        busy = f"busy {name} {4 if number % 2 else 1}"
        return f"alloc {name} {rand.randrange(least_mib, 21, 2)} plain{kind};{busy}"

    def change() -> str:
        name, pages = rand.choice(whole), rand.choice((16, 128, 190))
        thin = [f"thin {name} {pages} {how}" for how in ("lazy", "lazy", "now")]
        frees = [*thin, f"sift {name} 4", f"free {name}"]
        step = rand.choice((*frees, f"busy {name} 16", f"snapshot {name}", "fork", RECLAIM))
        if step in frees:
            whole.remove(name)
        return step

    steps = [allocate(0, 12)]
    for number in range(1, STEPS - 1):
        steps.append(change() if whole and rand.random() < 0.7 else allocate(number))
    return [*steps, allocate(STEPS, 12)]


class GuestStory:
    """With `need_mib`, its limit is just above that. Half of the stories may use swap."""

    def __init__(self, vm: Vm, seed: int, label: str, need_mib: float | None = None) -> None:
        self._shell = vm.shell
        self._tenant = Tenant(vm, f"{label}{seed}")
        self._tenant.join_cgroup()
        self._tenant.limit(1024 * (seed % 2), "swap.max")
        if need_mib:
            self._tenant.limit(need_mib + SLACK_MIB)
        self.told = plot(seed)
        # The most that it has held, without the pages that it has freed lazily
        self.need_mib = 0.0
        self.most_huge_bytes = 0

    def _count(self, file: str, name: str) -> int:
        text = self._shell.run(f"cat {self._tenant.cgroup}/{file}")
        return int(re.findall(rf"^{name} (\d+)", text, re.MULTILINE)[0])

    def take_step(self, number: int) -> None:
        tenant, step = self._tenant, self.told[number]
        try:
            self.most_huge_bytes = max(self.most_huge_bytes, self._count("memory.stat", "anon_thp"))
            if step == RECLAIM:
                self._shell.run(f"echo 8M 2>/dev/null >{tenant.cgroup}/memory.reclaim; true")
            else:
                tenant.do(step)
            lazy_kib = kib_field(
                self._shell.run(f"cat /proc/{tenant.pid}/smaps_rollup"), "LazyFree"
            )
            self.need_mib = max(self.need_mib, tenant.charged_mib() - lazy_kib / 1024)
        except CommandError:
            if not self._count("memory.events", "oom_kill"):
                raise

    def end(self) -> Ending:
        tenant = self._tenant
        ending = Ending(
            tenant.charged_mib("peak"),
            self._count("memory.stat", "workingset_refault_anon"),
            self._count("memory.events", "oom_kill"),
        )
        if not ending.kills and (bad := tenant.bad_pages()):
            raise RuntimeError(f"{bad} pages held wrong data after {self.told}")
        self._shell.run(f"echo 1 >{tenant.cgroup}/cgroup.kill")
        return ending


def tell(stories: Sequence[GuestStory], pause: Callable[[], None] | None = None) -> list[Ending]:
    for number in range(STEPS):
        if pause and number:
            pause()
        for story in stories:
            story.take_step(number)
    return [story.end() for story in stories]
