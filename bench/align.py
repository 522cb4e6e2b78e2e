# SPDX-License-Identifier: GPL-2.0-or-later
"""Coverage of one VM, with and without the device. Under emulation it shows no speed-up."""

import time

from harness.loads import scenarios
from harness.machines.emulated_host import EmulatedHost
from harness.machines.host import Host, LocalHost
from harness.machines.probe import Probe, kvm_huge_pages
from harness.machines.vm import best_accel
from harness.report import figure, running

IDLE_SECONDS = 15


def recover(host: Host, label: str, device: str | None) -> None:
    with running(host, device=device) as vm:
        if isinstance(host, LocalHost):
            time.sleep(IDLE_SECONDS)
            figure(f"{label}: idle RSS", f"{vm.rss_mib():.0f} MiB")
        scenarios.allocate_heap(vm)
        whole = kvm_huge_pages(vm) if host.accel == "kvm" else None
        outcome = scenarios.recover(vm, seconds=10)
        figure(f"{label}: recover", f"{outcome.after.coverage:.0%} after {outcome.seconds:.1f} s")
        if whole is not None:
            time.sleep(1)
            figure(f"{label}: pages_2m before and after", f"{whole}, {kvm_huge_pages(vm)}")


def place(host: Host, label: str, device: str | None, machine: str) -> None:
    with running(host, device=device, prealloc=True, machine=machine) as vm:
        first, second = scenarios.place(vm), scenarios.reuse(vm)
        figure(f"{label}: place, then reuse", f"{first.coverage:.0%}, {second.coverage:.0%}")


def realign(host: Host, parameters: str) -> None:
    with running(host, device="promote=off", prealloc=True, driver=False) as vm:
        before = scenarios.place(vm, delay=0)
        vm.load_driver(parameters)
        outcome = scenarios.watch(Probe(vm), before, 0.9, 30)
        figure(
            f"realign {parameters}",
            f"{before.coverage:.0%} to {outcome.after.coverage:.0%} in {outcome.seconds:.1f} s",
        )


def main() -> None:
    with LocalHost(best_accel()) as host:
        figure("accelerator", host.accel)
        for label, device in (("stock", None), ("device", "")):
            recover(host, label, device)
        for label, device in (("stock", None), ("device", "promote=off")):
            place(host, label, device, "")
            place(host, f"{label}, half of RAM above 4 GiB", device, "max-ram-below-4g=512M")
        realign(host, "")
        realign(host, "redirect=0")
    with EmulatedHost() as host:
        for label, device in (("stock", None), ("device", "")):
            recover(host, f"emulated KVM host, {label}", device)


if __name__ == "__main__":
    main()
