# SPDX-License-Identifier: GPL-2.0-or-later
"""Coverage in a guest without free frames, and what the driver spends on it.

40% of the frames are host-huge, and the host promotes nothing. VHP_KERNEL picks the guest's kernel.
"""

import time

from harness.loads import fragmentation, scenarios
from harness.machines.host import Host, LocalHost
from harness.machines.probe import Probe
from harness.machines.vm import Vm, best_accel
from harness.report import figure, running

GOAL = 0.9
LIMIT_SECONDS = 60
SETTLE_SECONDS = 20
MEASURE_SECONDS = 30


def align_heap(vm: Vm, label: str, probe: Probe) -> None:
    """The clock starts when the heap is full, and the driver is loaded then."""
    vm.workload.do("alloc heap 256 huge", "hot heap")
    before = probe.picture()
    ceiling = fragmentation.ceiling(before)
    vm.shell.run("insmod /virtio_hugepage.ko")
    outcome = scenarios.watch(probe, before, GOAL * ceiling, LIMIT_SECONDS)
    figure(
        f"{label}: coverage, ceiling {ceiling:.0%}",
        f"{before.coverage:.0%} to {outcome.after.coverage:.0%} in {outcome.seconds:.1f} s",
    )
    state = vm.driver_state()
    figure(f"{label}: compaction", f"{state['compactions']} frames, {state['compact_ms']} ms")


def movable(host: Host) -> None:
    with running(host, driver=False, **fragmentation.vm_options()) as vm:
        probe = scenarios.scatter_host_pages(vm)
        fragmentation.Fragments(vm).cool()
        figure("movable fragments: FMFI", f"{fragmentation.fmfi(vm):.2f}")
        align_heap(vm, "movable fragments", probe)


def page_cache(host: Host) -> None:
    with running(host, driver=False, **fragmentation.vm_options()) as vm:
        probe = scenarios.scatter_host_pages(vm)
        fragmentation.fill_page_cache(vm)
        figure("page cache: size", f"{vm.meminfo_mib('Cached'):.0f} MiB")
        align_heap(vm, "page cache", probe)


def workers_cpu_seconds(vm: Vm) -> float:
    """By the guest's scheduler, for all unbound kernel workers: ours are among them."""
    lines = vm.shell.run(
        "for task in $(grep -l ^kworker/u /proc/[0-9]*/comm); do cat ${task%comm}schedstat; done"
    )
    return sum(int(line.split()[0]) for line in lines.splitlines()) / 1e9


def unmovable(host: Host) -> None:
    with running(host, driver=False, **fragmentation.vm_options()) as vm:
        scenarios.scatter_host_pages(vm)
        vm.workload.do("alloc heap 256 huge", "hot heap")
        fragmentation.pin_fragments(vm)
        vm.load_driver()
        time.sleep(SETTLE_SECONDS)
        workers, compaction = workers_cpu_seconds(vm), vm.driver_figure("compact_ms")
        time.sleep(MEASURE_SECONDS)
        workers = workers_cpu_seconds(vm) - workers
        compaction = vm.driver_figure("compact_ms") - compaction
        figure("unmovable fragments: coverage", f"{Probe(vm).coverage():.0%}")
        figure("unmovable fragments: compaction's CPU", f"{compaction / 1e3 / MEASURE_SECONDS:.2%}")
        figure("unmovable fragments: the whole driver's CPU", f"{workers / MEASURE_SECONDS:.2%}")


def main() -> None:
    with LocalHost(best_accel()) as host:
        figure("accelerator", host.accel)
        movable(host)
        page_cache(host)
        unmovable(host)


if __name__ == "__main__":
    main()
