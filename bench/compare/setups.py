# SPDX-License-Identifier: GPL-2.0-or-later
"""The ways to run a VM that are compared."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from harness.base import paths
from harness.loads.agent import THP

Ram = Literal["base", "thp", "locked", "hugetlbfs", "device"]

TUNING = {
    f"{THP}/defrag": "always",
    f"{THP}/khugepaged/pages_to_scan": "65536",
    f"{THP}/khugepaged/alloc_sleep_millisecs": "100",
    f"{THP}/khugepaged/scan_sleep_millisecs": "100",
    "/proc/sys/vm/compaction_proactiveness": "100",
}


@dataclass(frozen=True)
class Setup:
    """Set-ups with the same `ram` start from the same booted machine."""

    name: str
    ram: Ram
    guest_thp: str = "always"
    # Written in both the host and the guests
    tuning: dict[str, str] = field(default_factory=dict)
    properties: dict[str, Any] = field(default_factory=dict)
    module_parameters: str = ""
    agent: bool = False
    daemon: bool = False
    # An ablation runs only where its mechanism has work to do.
    only_in: tuple[str, ...] = ()

    @property
    def overcommits(self) -> bool:
        return self.ram not in ("locked", "hugetlbfs")

    def vm_options(self, memory_mib: int) -> dict[str, Any]:
        """For Vm. The caller connects the device to its daemon."""
        hugetlb = f"memory-backend-memfd,id=ram,size={memory_mib}M,hugetlb=on,prealloc=on"
        own: dict[Ram, dict[str, Any]] = {
            "base": {"prefix": [str(paths.HOSTPROBE), "without-thp"]},
            "thp": {},
            "locked": {
                "prealloc": True,
                "machine": "mem-merge=off",
                "args": ["-overcommit", "mem-lock=on"],
            },
            "hugetlbfs": {"machine": "memory-backend=ram", "args": ["-object", hugetlb]},
            "device": {"device": ""},
        }
        return {"device": None, "args": [], "memory_mib": memory_mib} | own[self.ram]


OURS = Setup("ours", "device", agent=True, daemon=True)
RIVALS = (
    Setup("base-pages", "base", guest_thp="never"),
    Setup("stock", "thp"),
    Setup("tuned", "thp", tuning=TUNING),
    Setup("locked", "locked"),
    Setup("hugetlbfs", "hugetlbfs"),
)


def _without(mechanism: str, scenario: str, **changes: Any) -> Setup:
    return replace(OURS, name=f"no-{mechanism}", only_in=(scenario,), **changes)


ABLATIONS = (
    _without("promotion", "balloon", properties={"promote": False}),
    _without("cold-merging", "ksm", properties={"merge": "all"}),
    _without("daemon", "competing", daemon=False),
    _without("agent", "fragmented", agent=False),
    _without("compaction", "fragmented", module_parameters="compact_percent=0"),
    _without("realigning", "fragmented", module_parameters="realign=0"),
    _without("booking", "reused", module_parameters="pool_percent=0"),
    _without("redirect", "reused", module_parameters="redirect=0"),
    _without("bucket", "reused", module_parameters="watch_frees=0"),
    # Off by default. The period is short, so that a run has several trials.
    replace(OURS, name="with-adaptation", only_in=("reused",), module_parameters="adapt_period=2"),
)
SETUPS = {setup.name: setup for setup in (*RIVALS, OURS, *ABLATIONS)}
