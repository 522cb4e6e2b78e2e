# SPDX-License-Identifier: GPL-2.0-or-later
"""What the driver costs a guest, and how quick it is in a large or idle one."""

import time
from collections.abc import Callable

from compare.grounds import JVM_LIVE_MIB
from harness.base.paths import Kernel
from harness.loads import fragmentation, scenarios, schedule, servers, strain
from harness.loads.agent import Agent
from harness.loads.jvm import Jvm
from harness.loads.postgres import Postgres
from harness.machines.host import Host, LocalHost
from harness.machines.probe import Probe
from harness.machines.vm import Vm
from harness.report import figure, follow, run_parts, running

SETTLE_SECONDS = 10
LARGE_MIB = 8192


def without_and_with(
    host: Host, label: str, measure: Callable[[Vm], int], **options: object
) -> None:
    for series in ("6.1.", "6.12."):
        found = []
        for driver in (False, True):
            with running(host, **strain.vm_options(Kernel.find(series), **options)) as vm:
                scenarios.scatter_host_pages(vm)
                if driver:
                    vm.load_driver()
                    time.sleep(SETTLE_SECONDS)
                found.append(measure(vm))
        figure(f"{label}, {series}", "{} without the driver, {} with".format(*found))


def swap(host: Host) -> None:
    without_and_with(host, "swap-ins", lambda vm: strain.swap_ins_beside_a_stream(vm, 8))


def cache(host: Host) -> None:
    without_and_with(host, "pages evicted", lambda vm: strain.pages_lost_by_a_child_cgroup(vm, 700))


def numa(host: Host) -> None:
    without_and_with(
        host,
        "numa_miss",
        lambda vm: strain.pages_spilled_to_another_node(vm, 560),
        memory_mib=1536,
        args=strain.TWO_NODES,
    )


def interrupts(host: Host) -> None:
    with running(host, **strain.vm_options(append=strain.ISOLATE, cpus=3)) as vm:
        strain.spin_on_the_isolated_cpu(vm)
        vm.load_driver()
        Agent(vm)
        scenarios.allocate_heap(vm)
        before = strain.calls_between_cpus(vm)
        scenarios.scatter_host_pages(vm)
        time.sleep(60)
        taken = strain.calls_between_cpus(vm)[strain.ISOLATED_CPU] - before[strain.ISOLATED_CPU]
        figure("an isolated CPU's interrupts in 60 s", f"{taken}, at {Probe(vm).coverage():.0%}")

    with running(host, **strain.vm_options(device="")) as vm:
        scenarios.allocate_heap(vm)
        vm.shell.run("taskset -p 2 $(pidof workload)")
        for driver in ("without", "with"):
            if driver == "with":
                vm.load_driver()
            # The host asks for heat for a minute after the last frame lacked a huge page.
            time.sleep(70)
            before = strain.calls_between_cpus(vm, "CAL|TLB")
            time.sleep(60)
            taken = sum(strain.calls_between_cpus(vm, "CAL|TLB")) - sum(before)
            figure(f"calls between CPUs in 60 s, healthy, {driver} the driver", str(taken))

    for label, share in (("scattered", scenarios.SPLIT_SHARE), ("mostly in runs", 0.06)):
        with running(host, **strain.vm_options()) as vm:
            Probe(vm).split_share(share)
            before = strain.calls_between_cpus(vm)
            vm.load_driver()
            time.sleep(SETTLE_SECONDS)
            taken = sum(strain.calls_between_cpus(vm)) - sum(before)
            per_gib = taken * 512 / vm.driver_figure("bookings")
            figure(f"interrupts for each GiB booked, {label}", f"{per_gib:.0f}")


def pinned(host: Host) -> None:
    with running(host, **strain.vm_options()) as vm:
        scenarios.scatter_host_pages(vm)
        vm.workload.do("alloc heap 128 huge", "hot heap", "pin heap")
        vm.load_driver()
        time.sleep(60)
        first = vm.driver_figure("bookings")
        time.sleep(120)
        later = vm.driver_figure("bookings") - first
        figure("bookings beside a pinned heap", f"{first} in a minute, {later} in the next two")


def workers(host: Host) -> None:
    with running(host, **strain.vm_options(memory_mib=3072)) as vm:
        strain.fork_idle_workers(vm, 120, 768)
        scenarios.allocate_base_heap(vm, 256)
        probe = scenarios.scatter_host_pages(vm)
        vm.load_driver()
        Agent(vm)
        follow("a heap beside 120 idle workers", probe.coverage, 0.95, 40)


def burst(host: Host) -> None:
    with running(host, **strain.vm_options(driver=True)) as vm:
        probe = scenarios.scatter_host_pages(vm)
        time.sleep(75)
        scenarios.allocate_heap(vm)
        follow("a burst after 75 s", probe.coverage, 0.95, 2)


def reused(host: Host) -> None:
    with running(host, **strain.vm_options(memory_mib=LARGE_MIB, driver=True)) as vm:
        probe = scenarios.scatter_host_pages(vm)
        time.sleep(SETTLE_SECONDS)
        vm.workload.do("alloc heap 2560 huge", "hot heap")
        follow("a new 2.5 GiB heap", probe.coverage, 0.99, 60)
        vm.workload.do("free heap", "alloc more 960 base", "alloc heap 2560 huge", "hot heap")
        follow("  reused", probe.coverage, 0.99, 60)


def cached(host: Host) -> None:
    with running(host, **strain.vm_options(memory_mib=LARGE_MIB, driver=True)) as vm:
        probe = scenarios.scatter_host_pages(vm)
        fragmentation.fill_page_cache(vm)
        vm.workload.do("alloc heap 2560 huge", "hot heap")
        follow("a 2.5 GiB heap among page cache", probe.coverage, 0.98, 60)


def promoted(host: Host) -> None:
    with running(host, memory_mib=LARGE_MIB) as vm:
        scenarios.allocate_base_heap(vm, 4096)
        Agent(vm)
        follow("a 4 GiB heap of base pages", Probe(vm).coverage, 0.95, 120)


def rest(host: Host) -> None:
    with running(host) as vm:
        agent = Agent(vm)
        vm.workload.do("alloc heap 128 huge", "hot heap")
        time.sleep(45)
        with schedule.tracing(vm, agent.pid) as activity:
            time.sleep(128)
        figure(
            "module and agent at rest, in 128 s",
            f"{activity.wakeups} wake-ups; the module ran for {sum(activity.slices_ms):.0f} ms",
        )


def show_slices(activity: schedule.Activity) -> None:
    times = sorted(activity.slices_ms)
    median, p99 = times[len(times) // 2], times[len(times) * 99 // 100]
    figure(
        f"{len(times)} slices: median, p99, longest", f"{median:.1f}, {p99:.1f}, {times[-1]:.1f} ms"
    )


def slices(host: Host) -> None:
    with running(host, **strain.vm_options()) as vm:
        scenarios.allocate_heap(vm)
        probe = scenarios.scatter_host_pages(vm)
        vm.load_driver("realign=0 reserve_mib=0")
        with schedule.tracing(vm) as activity:
            vm.set_parameter("reserve_mib", 512)
            vm.set_parameter("realign", 1)
            follow("a heap that is realigned", probe.coverage, 0.95, 30)
        show_slices(activity)


def server_slices(_host: Host) -> None:
    """With -icount, a nanosecond is one instruction, however busy this machine is."""
    options = servers.vm_options(cpus=1, args=["-icount", "shift=0"])
    with LocalHost("tcg") as host, running(host, **options) as vm:
        Jvm(vm, JVM_LIVE_MIB)
        Postgres(vm).warm_up()
        Agent(vm)
        with schedule.tracing(vm) as activity:
            # Without promotion, the driver has to book, compact and realign.
            vm.set("promote", False)
            Probe(vm).split_share(scenarios.SPLIT_SHARE)
            vm.shell.run("sleep 15", seconds=900)
        figure(
            "frames booked and realigned", "{bookings}, {realignments}".format(**vm.driver_state())
        )
        show_slices(activity)


if __name__ == "__main__":
    run_parts(
        swap,
        cache,
        numa,
        interrupts,
        pinned,
        workers,
        burst,
        reused,
        cached,
        promoted,
        rest,
        slices,
        server_slices,
    )
