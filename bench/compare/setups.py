# SPDX-License-Identifier: GPL-2.0-or-later
"""The ways to run a VM that are compared."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from harness.base import paths
from harness.loads.agent import THP
from harness.loads.sharing import KSM

Ram = Literal["base", "thp", "locked", "hugetlbfs", "device", "launcher"]

TUNING = {
    f"{THP}/defrag": "always",
    f"{THP}/khugepaged/pages_to_scan": "65536",
    f"{THP}/khugepaged/alloc_sleep_millisecs": "100",
    f"{THP}/khugepaged/scan_sleep_millisecs": "100",
    "/proc/sys/vm/compaction_proactiveness": "100",
}
NO_BLOAT = {f"{THP}/khugepaged/max_ptes_none": "0"}
FAST_KSM = {f"{KSM}/pages_to_scan": "4000", f"{KSM}/sleep_millisecs": "100"}


@dataclass(frozen=True)
class HostKernel:
    """With no series, it is the default one."""

    series: str = ""
    options: str = ""


# Debian's 7.3 keeps DAMON to itself, for statistics.
NEWEST = HostKernel("7.3", "damon_stat.enabled=0")


@dataclass(frozen=True)
class Setup:
    """Set-ups with the same `kernel`, `ram` and `reporting` start from the same booted machine."""

    name: str
    ram: Ram
    kernel: HostKernel = HostKernel()
    reporting: bool = False
    # Written in both the host and the guests
    tuning: dict[str, str] = field(default_factory=dict)
    host_tuning: dict[str, str] = field(default_factory=dict)
    job: Literal["collapse", "compact", "reclaim", "damon", "attach"] | None = None
    properties: dict[str, Any] = field(default_factory=dict)
    module_parameters: str = ""
    driver: bool = False
    agent: bool = False
    daemon: bool = False
    # Where it differs from the set-ups that run everywhere
    only_in: tuple[str, ...] = ()

    @property
    def overcommits(self) -> bool:
        return self.ram not in ("locked", "hugetlbfs")

    @property
    def has_carrier_inside(self) -> bool:
        return self.ram in ("device", "launcher")

    @property
    def guest_thp(self) -> str:
        return "never" if self.ram == "base" else "always"

    def vm_options(self, memory_mib: int) -> dict[str, Any]:
        """For Vm. The caller connects a carrier to its daemon."""
        hugetlb = f"memory-backend-memfd,id=ram,size={memory_mib}M,hugetlb=on,prealloc=on"
        reporting = "on" if self.reporting else "off"
        balloon = ["-device", f"virtio-balloon-pci,free-page-reporting={reporting}"]
        own: dict[Ram, dict[str, Any]] = {
            "base": {"prefix": [str(paths.HOSTPROBE), "without-thp"]},
            "thp": {},
            "locked": {
                "prealloc": True,
                "machine": "mem-merge=off",
                "args": ["-overcommit", "mem-lock=on"],
            },
            "hugetlbfs": {"machine": "memory-backend=ram", "args": ["-object", hugetlb]},
            # An engine that promoted already would undo the scenario's ground as it is laid.
            "device": {"device": "promote=off", "carrier": "device"},
            "launcher": {"device": "promote=off", "carrier": "launcher"},
        }
        return {"device": None, "args": balloon, "memory_mib": memory_mib} | own[self.ram]


TUNED = Setup("tuned", "thp", tuning=TUNING, host_tuning=FAST_KSM)
RIVALS = (
    Setup("base-pages", "base", only_in=("ksm",)),
    Setup("stock", "thp"),
    # Where the host can make no huge page, tuning gives what collapse-job gives, or less.
    replace(TUNED, only_in=("reused", "compactable", "ksm", "servers")),
    Setup("collapse-job", "thp", job="collapse"),
    Setup("compact-job", "thp", job="compact", only_in=("scattered-frees",)),
    Setup("reclaim-job", "thp", job="reclaim", only_in=("skewed-limit",)),
    replace(TUNED, name="no-bloat", tuning=TUNING | NO_BLOAT, only_in=("balloon",)),
    replace(TUNED, name="reporting", reporting=True, only_in=("reused",)),
    replace(
        TUNED,
        name="defrag-mode",
        kernel=replace(NEWEST, options=f"{NEWEST.options} sysctl.vm.defrag_mode=1"),
        only_in=("compactable",),
    ),
    Setup("damon", "thp", NEWEST, job="damon", only_in=("servers",)),
    Setup("hugetlbfs", "hugetlbfs", only_in=("healthy",)),
)
OURS = Setup("ours", "device", driver=True, agent=True, daemon=True)
OUR_OTHER_FORMS = (
    replace(OURS, name="no-driver", driver=False, agent=False, only_in=("reused", "scattered")),
    replace(OURS, name="launcher", ram="launcher", only_in=("reused",)),
    replace(OURS, name="ours-reporting", reporting=True, only_in=("reused",)),
    Setup("attach", "thp", job="attach", daemon=True, only_in=("reused",)),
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
    _without("booking", "scattered", module_parameters="pool_percent=0"),
    _without("redirect", "scattered", module_parameters="redirect=0"),
    _without("bucket", "scattered", module_parameters="watch_frees=0"),
    _without("packing", "scattered-frees", module_parameters="pack=0"),
    _without("gathering", "skewed-ksm", module_parameters="gather=0"),
    _without("paging", "skewed-limit", properties={"page-out": "off"}),
    # Off by default. The period is short, so that a run has several trials.
    replace(
        OURS, name="with-adaptation", only_in=("scattered",), module_parameters="adapt_period=2"
    ),
)
# It gives the same map as hugetlbfs.
LOCKED = Setup("locked", "locked", only_in=("healthy",))
PUBLISHED = (*RIVALS, OURS, *OUR_OTHER_FORMS)
SETUPS = {setup.name: setup for setup in (*PUBLISHED, LOCKED, *ABLATIONS)}
