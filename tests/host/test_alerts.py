# SPDX-License-Identifier: GPL-2.0-or-later
"""Each alert fires for its case, and for no case that is near it."""

import json
import re
import subprocess

from rig import DATA, Rig

MIB, GIB = 1 << 20, 1 << 30
MINUTES = 40


def steady(value):
    return f"{value}x{MINUTES}"


# For each alert, series by case. Only the case "bad" may fire.
CASES = {
    "HugepageVmStarved": {
        "bad": {'vm_state,state="starved"': steady(1)},
        "brief": {'vm_state,state="starved"': "_x30 1x10"},
        "settled": {'vm_state,state="settled"': steady(1)},
    },
    "HugepageVmMisaligned": {
        "bad": {"vm_guest_only_bytes": steady(GIB), "vm_aligned_bytes": steady(MIB)},
        "small": {"vm_guest_only_bytes": steady(100 * MIB), "vm_aligned_bytes": steady(0)},
        "mostly": {"vm_guest_only_bytes": steady(GIB), "vm_aligned_bytes": steady(2 * GIB)},
    },
    "HugepageVmUnbacked": {
        "bad": {"vm_backed_bytes": steady(GIB), "vm_unbacked_bytes": steady(GIB)},
        "mended": {"vm_backed_bytes": steady(GIB), "vm_unbacked_bytes": f"{GIB}x30 0x10"},
        "mostly": {"vm_backed_bytes": steady(8 * GIB), "vm_unbacked_bytes": steady(GIB)},
        "idle": {"vm_backed_bytes": steady(0), "vm_unbacked_bytes": steady(64 * MIB)},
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
        rules = DATA / "alerts.yml"
        self.assertEqual(set(re.findall(r"alert: (\w+)", rules.read_text())), {absent, *CASES})
        plan = self.write("test.yml", json.dumps({"rule_files": [str(rules)], "tests": tests}))
        subprocess.run(["promtool", "test", "rules", plan], check=True)
