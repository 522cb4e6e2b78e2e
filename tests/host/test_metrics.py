# SPDX-License-Identifier: GPL-2.0-or-later
"""Metrics, and the alerts and dashboard that use them."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

from rig import DATA, PATIENCE, Rig, free_port


class Metrics(Rig):
    def setUp(self):
        super().setUp()
        self.start("--limit=256M")
        for _ in range(2):
            self.add(b'a"b\\c\nd', aligned=7, release=b'1"\\\n')

    def get(self, port, path):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()

    def test_http_and_textfile(self):
        sample = 'virtio_hugepage_vm_aligned_bytes{domain="a\\"b\\\\c\ufffdd",uuid=""} 14680064\n'
        port, textfile = free_port(), self.dir / "vhp.prom"
        self.reload(f"[metrics]\nlisten = {port}\ntextfile = {textfile}\ntextfile-seconds = 1")
        for text in (self.ctl("metrics"), self.get(port, "/metrics")[1], textfile.read_text()):
            self.assertEqual(text.count(sample), 1)
            self.assertEqual(text.count('carrier="device",version="1\\"\\\\\ufffd"} 1\n'), 2)
            self.assertNotIn("vm_merged_bytes{", text)
        self.assertEqual(self.get(port, "/")[0], 404)
        self.until(lambda: self.get(port, "/metrics")[0] == 429)
        self.add(b"newcomer")
        self.until(lambda: "newcomer" in textfile.read_text())
        self.reload("")
        self.assertFalse(textfile.exists())
        self.assertRaises(ConnectionError, self.get, port, "/metrics")

    def test_server_listens_again_after_its_limit(self):
        def descriptors():
            return len(list(Path(f"/proc/{self.daemon.pid}/fd").iterdir()))

        port = free_port()
        self.reload(f"[metrics]\nlisten = {port}")
        before = descriptors()
        idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(8)]
        self.until(lambda: descriptors() == before + 8)
        # So that it finds all of them closed at once
        self.daemon.send_signal(signal.SIGSTOP)
        os.waitpid(self.daemon.pid, os.WUNTRACED)
        for connection in idle:
            connection.close()
        self.daemon.send_signal(signal.SIGCONT)
        self.until(lambda: descriptors() == before)
        self.assertEqual(self.get(port, "/metrics")[0], 200)

    def test_reload_keeps_or_reuses_the_port(self):
        port = free_port()
        self.reload(f"[metrics]\nlisten = {port}")
        self.reload(f"[metrics]\nlisten = 127.0.0.1:{port}")
        self.assertIsNone(self.status()["reload_error"])
        with socket.create_server(("127.0.0.1", 0)) as taken:
            self.reload(f"[metrics]\nlisten = {taken.getsockname()[1]}")
        self.assertIn("Address already in use", self.status()["reload_error"])
        self.assertEqual(self.get(port, "/metrics")[0], 200)

    def test_alerts_and_dashboard_use_real_metrics(self):
        exported = set(re.findall(r"# TYPE (\w+)", self.ctl("metrics")))
        for name in ("alerts.yml", "dashboard.json"):
            used = set(re.findall(r"virtio_hugepage_\w+", (DATA / name).read_text()))
            self.assertTrue(used)
            self.assertEqual(used - exported, set())

    def test_every_metric_is_documented(self):
        page = (DATA.parents[1] / "docs/reference/metrics.md").read_text()
        names = re.findall(r"# HELP virtio_hugepage_(\w+) ", self.ctl("metrics"))
        self.assertEqual(set(names), set(re.findall(r"^\| `(\w+)` \| [^`]", page, re.MULTILINE)))

    def test_only_base_units_are_exported(self):
        text = self.ctl("metrics")
        self.assertNotRegex(text, "_frames|_permille")
        self.assertIn(f"virtio_hugepage_limit_bytes {256 << 20}\n", text)
        self.assertIn('virtio_hugepage_node_fmfi_ratio{node="0"} 1\n', text)
        self.assertRegex(text, f"virtio_hugepage_vm_memory_bytes{{.*}} {1 << 30}\n")
        self.assertIn("# TYPE virtio_hugepage_node_moved_bytes_total counter", text)

    def test_every_address(self):
        port = free_port()
        self.reload(f"[metrics]\nlisten = :{port}")
        self.assertIn(
            f" 00000000:{port:04X} ", Path(f"/proc/{self.daemon.pid}/net/tcp").read_text()
        )
        self.assertEqual(self.get(port, "/metrics")[0], 200)

    def test_promtool_accepts_everything(self):
        panels = json.loads((DATA / "dashboard.json").read_text())["panels"]
        queries = [t["expr"] for p in panels for t in p["targets"]]
        groups = [
            {
                "name": "all",
                "rules": [{"record": f"q{i}", "expr": q} for i, q in enumerate(queries)],
            }
        ]
        dashboard = self.write("queries.yml", json.dumps({"groups": groups}))
        subprocess.run(["promtool", "check", "rules", DATA / "alerts.yml", dashboard], check=True)
        metrics = self.ctl("metrics").encode()
        subprocess.run(["promtool", "check", "metrics"], input=metrics, check=True)
