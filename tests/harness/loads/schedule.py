# SPDX-License-Identifier: GPL-2.0-or-later
"""When the module's works and the agent run, by the guest's scheduler trace."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.machines.vm import TRACING, Vm

EVENTS = (
    "sched/sched_switch",
    "workqueue/workqueue_execute_start",
    "workqueue/workqueue_execute_end",
)
LINE = re.compile(r"-(\d+) +\[\d+\] \S+ +([\d.]+): (\w+): (.*)")


@dataclass
class Activity:
    """A slice is the time for which one of the module's works stayed on a CPU."""

    wakeups: int = 0
    slices_ms: list[float] = field(default_factory=list)


def read_trace(text: str, agent: int | None, activity: Activity) -> None:
    # By thread: since when it has been running one of the module's works
    since: dict[int, float] = {}
    for thread, time, event, details in LINE.findall(text):
        pid, now_ms = int(thread), float(time) * 1000
        if event == "workqueue_execute_start" and "[virtio_hugepage]" in details:
            since[pid] = now_ms
        elif event == "workqueue_execute_end" and pid in since:
            activity.slices_ms.append(now_ms - since.pop(pid))
            activity.wakeups += 1
        elif event == "sched_switch":
            if pid in since:
                activity.slices_ms.append(now_ms - since[pid])
            # Each sleep ends in a wake-up. A task that is preempted stays runnable.
            activity.wakeups += (pid in since or pid == agent) and "prev_state=R" not in details
            if (following := int(re.findall(r"next_pid=(\d+)", details)[0])) in since:
                since[following] = now_ms


@contextmanager
def tracing(vm: Vm, agent: int | None = None) -> Iterator[Activity]:
    """The result is filled in at the end. `agent` is the agent's PID."""

    def switch(state: int) -> None:
        vm.shell.run("; ".join(f"echo {state} >{TRACING}/events/{e}/enable" for e in EVENTS))

    ours = f'prev_comm ~ "kworker/*" || next_comm ~ "kworker/*" || prev_pid == {agent or -1}'
    vm.shell.run(f"echo '{ours}' >{TRACING}/events/sched/sched_switch/filter")
    vm.shell.run(f"echo >{TRACING}/trace")
    activity = Activity()
    switch(1)
    yield activity
    switch(0)
    text = vm.shell.run(f"cat {TRACING}/trace")
    kept, written = re.findall(r"entries-written: (\d+)/(\d+)", text)[0]
    if kept != written:
        raise RuntimeError("the scheduler trace has overflowed")
    read_trace(text, agent, activity)
