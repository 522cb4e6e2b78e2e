# SPDX-License-Identifier: GPL-2.0-or-later
"""Which avocado tests go first, and which also run on other kernels and builds of QEMU."""

# These start first, so that no long test is left to run alone at the end.
LONGEST = ("differential.py", "rest.py", "sampling.py", "shares.py", "sorting.py", "workloads.py")
# Between them, they reach every mechanism of the module and the agent.
MODULE = (
    "avocado/agent.py:Promotion",
    "avocado/agent.py:Memory",
    "avocado/align.py:Recover.test_booked_frames_are_backed_once_the_guest_consumes",
    "avocado/align.py:Realign",
    "avocado/bad_device.py",
    "avocado/booking.py:Booking.test_(the_reserve|pinned)",
    "avocado/caution.py:Compaction",
    "avocado/compact.py:Compact.test_movable_fragments$",
    "avocado/harm.py:Harm.test_the_pool_yields_to_base_pages",
    "avocado/harm.py:Harm.test_bookings_time_out_and_come_back_on_demand",
    "avocado/lifecycle.py:Lifecycle.test_(kexec|the_device)",
    "avocado/memory_hotplug.py",
    "avocado/offsets.py:Offsets.test_(placement$|unused)",
    "avocado/page_cache.py:Heat",
    "avocado/recycle.py",
    "avocado/rest.py:Slices.test_a_long_walk",
    "avocado/restraint.py",
    "avocado/shared_memory.py",
    "avocado/sorting.py:(Pack|Gather.test_(each|a_short))",
)
OTHER_KERNEL = (
    *MODULE,
    "avocado/align.py:Place",
    "avocado/harm.py:Harm.test_load_and_unload_under_churn",
)
SUSPEND = "avocado/lifecycle.py:Lifecycle.test_suspend"
HIBERNATE = "avocado/lifecycle.py:Lifecycle.test_hibernate"
# With or without our device, 6.1's test_resume finds its disk busy, and 7.3's virtio serial
# ports are mute after a sleep.
BY_KERNEL = {"6.1": (*OTHER_KERNEL, SUSPEND), "7.3": OTHER_KERNEL}
DEBUG_KERNEL = ("kernel/checkers.py", *MODULE, SUSPEND, HIBERNATE)
KERNEL_SERIES = ("kernel/series.py", "kernel/checkers.py")
# The qtests have no daemon.
SANITIZED_QEMU = ("avocado/daemon_link.py",)
SANITIZED_LAUNCHER = (
    "avocado/launcher.py:Process.test_only_guest_ram_counts",
    "avocado/overcommit.py:Overcommit.test_a_discard_races_a_collapse",
    "avocado/port.py:Port.test_the_daemons_settings",
)

OTHER_PAIR = (
    "avocado/align.py:(Recover|Place)",
    "avocado/compat.py",
    "avocado/layouts.py:(Generated.test_some|Device|Carriers)",
    "avocado/libvirt_device.py",
    "avocado/release.py:Pairs",
)

STOCK_QEMUS = ("7.2", "10.0", "11.1")
LAUNCHER_ONLY = (
    "avocado/guest_ram.py",
    "avocado/snapshots.py",
    "avocado/wrapping.py",
    "avocado/repair.py:Launcher",
    "avocado/launcher.py",
    "avocado/layouts.py:(Launcher|Doctor)",
    "avocado/port.py",
)
# The device's tests for support.md and security.md in docs/reference/, which say why not the others
BOTH_CARRIERS = (
    "avocado/hosts.py:Hosts.test_(shared_memory|libvirts_seccomp|thp_disabled)",
    "avocado/layouts.py:Carriers",
    "avocado/liar.py:Liar.test_(an_honest|work_and)",
    "avocado/lifecycle.py:Lifecycle.test_(no_driver|unload|reset|kexec|suspend|hibernate)",
    "avocado/migration.py:Migration.test_(cancel|save)",
    "avocado/overcommit.py:Overcommit.test_(balloon|a_discard|a_balloon)",
    "avocado/shares.py",
)
BOTH_CARRIERS_EMULATED = (
    "avocado/hosts.py:Hosts.test_(nodes|a_kernel|vfio|locked|apparmor)",
    "avocado/ksm.py:Ksm.test_(only_cold|untouched|a_full_node)",
    "avocado/kvm.py",
    "avocado/liar.py:LiarAndKsm",
    "avocado/memory_hotplug.py:Hotplug.test_(a_dimm|virtio_mem)",
    "avocado/overcommit.py:Overcommit.test_swap",
    "avocado/scarcity.py",
)
