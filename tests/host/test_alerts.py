# SPDX-License-Identifier: GPL-2.0-or-later
"""Each alert fires for its case, and for no case that is near it."""

import json
import re
import subprocess

from rig import DATA, Rig

MIB, GIB = 1 << 20, 1 << 30
MINUTES = 40
RULES = DATA / "alerts.yml"


def steady(value):
    return f"{value}x{MINUTES}"


def misaligned(size, aligned):
    return {
        "vm_guest_only_bytes": steady(size),
        "vm_unbacked_avoidable_bytes": steady(GIB),
        "vm_aligned_bytes": steady(aligned),
    }


def unbacked(values, backed):
    return {
        "vm_unbacked_bytes": values,
        "vm_unbacked_avoidable_bytes": values,
        "vm_backed_bytes": steady(backed),
    }


# For each alert, series by case. Only the case "bad" may fire.
CASES = {
    "HugepageVmStarved": {
        "bad": {'vm_state,state="starved"': steady(1)},
        "brief": {'vm_state,state="starved"': "_x30 1x10"},
        "settled": {'vm_state,state="settled"': steady(1)},
    },
    "HugepageVmMisaligned": {
        "bad": misaligned(GIB, aligned=MIB),
        "small": misaligned(100 * MIB, aligned=0),
        "mostly": misaligned(GIB, aligned=2 * GIB),
    },
    "HugepageVmUnbacked": {
        "bad": unbacked(steady(GIB), backed=GIB),
        "mended": unbacked(f"{GIB}x30 0x10", backed=GIB),
        "mostly": unbacked(steady(GIB), backed=8 * GIB),
        "idle": unbacked(steady(64 * MIB), backed=0),
    },
    "HugepageVmUnmanaged": {
        "bad": {"vm_unmanaged_bytes": steady(GIB), "vm_memory_bytes": steady(2 * GIB)},
        "usual": {"vm_unmanaged_bytes": steady(2 * MIB), "vm_memory_bytes": steady(GIB)},
    },
    "HugepageVmOverBudget": {
        "bad": {"vm_held_bytes": steady(GIB + 18 * MIB), "vm_budget_bytes": steady(GIB)},
        "slightly": {"vm_held_bytes": steady(GIB + 16 * MIB), "vm_budget_bytes": steady(GIB)},
        "unlimited": {"vm_held_bytes": steady(GIB)},
    },
    "HugepageHandOverFailing": {
        "bad": {"node_vanished_bytes_total": f"0+{2 * MIB}x{MINUTES}"},
        "once": {"node_vanished_bytes_total": f"0x20 {2 * MIB}x20"},
    },
    "HugepageReloadFailed": {
        "bad": {"reload_failed": steady(1)},
        "mended": {"reload_failed": "1x20 0x20"},
    },
    "HugepageHeatUnobserved": {
        "bad": {"observer_failed": steady(1)},
        "good": {"observer_failed": steady(0)},
    },
}


def series(case, key, values):
    name, *labels = key.split(",")
    labels = ",".join([f'case="{case}"', *labels])
    return {"series": f"virtio_hugepage_{name}{{{labels}}}", "values": values}


def expect(alert, inputs, firing):
    query = f'count by (case) (ALERTS{{alertname="{alert}",alertstate="firing"}})'
    samples = [{"labels": labels, "value": 1} for labels in firing]
    check = {"expr": query, "eval_time": f"{MINUTES}m", "exp_samples": samples}
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


class Alerts(Rig):
    def test_each_alert_fires(self):
        absent = "HugepageDaemonAbsent"
        tests = [
            expect(absent, [series("bad", "build_info", "1x10")], ["{}"]),
            expect(absent, [series("good", "build_info", steady(1))], []),
        ]
        for alert, cases in CASES.items():
            inputs = [series(case, *each) for case, own in cases.items() for each in own.items()]
            tests.append(expect(alert, inputs, ['{case="bad"}']))
        self.assertEqual(set(re.findall(r"alert: (\w+)", RULES.read_text())), {absent, *CASES})
        self.check(tests)

    def check(self, tests):
        plan = self.write("test.yml", json.dumps({"rule_files": [str(RULES)], "tests": tests}))
        subprocess.run(["promtool", "test", "rules", plan], check=True)

    def test_overcommit_on_purpose_is_no_alarm(self):
        """From the VMs' reports, through the daemon's own metrics"""
        quiet = {
            "ballooned": {"unbacked_sparse_bytes": GIB, "unbacked_discarded_bytes": GIB},
            "ballooned, old engine": {"unbacked_sparse_bytes": GIB, "release": b""},
            "swapped": {"unbacked_swapped_bytes": GIB},
            "merged while not hot": {"unbacked_ksm_bytes": GIB},
            "merge=all": {"unbacked_ksm_bytes": GIB, "merge": 1, "heat_source": 0},
        }
        alarming = {
            "merged without heat": {"unbacked_ksm_bytes": GIB, "heat_source": 0},
            "no memory": {"unbacked_no_memory_bytes": GIB},
            "capped": {"state": 2},
        }
        common = {"unbacked_bytes": GIB, "guest_huge": 512, "mergeable": 512}
        self.start()
        for name, figures in (quiet | alarming).items():
            self.add(name.encode(), flags=0, **common, **figures)
        metrics = self.ctl("metrics").replace("{domain=", "{case=")
        samples = re.findall(r"^(virtio_hugepage_vm_.*) (\S+)$", metrics, re.MULTILINE)
        inputs = [{"series": name, "values": steady(value)} for name, value in samples]
        firing = [f'{{case="{name}"}}' for name in alarming]
        alerts = ("HugepageVmUnbacked", "HugepageVmMisaligned")
        self.check([expect(alert, inputs, firing) for alert in alerts])
