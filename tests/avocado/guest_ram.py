# SPDX-License-Identifier: GPL-2.0-or-later
"""Doctor and the launcher find the RAM that QEMU says it has, and no device's memory."""

import json
import os
import socket
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads.sharing import held
from harness.machines import layouts
from harness.machines.launcher import launched
from harness.machines.probe import FRAME_BYTES, windows
from harness.machines.process import Qemu
from harness.peers.daemon import Daemon

MIB = 1 << 20
GROWING = "256M,slots=2,maxmem=2G"
SLOT = 6
CONFIG = """
[memory]
  size = "512M"
  slots = "2"
  maxmem = "2G"
[object "more"]
  qom-type = "memory-backend-ram"
  size = "128M"
[device]
  driver = "pc-dimm"
  memdev = "more"
"""


def odd_nodes(*options):
    return [
        *("-m", "258"),
        *("-object", ",".join(["memory-backend-ram,id=a,size=129M", *options])),
        *("-object", ",".join(["memory-backend-ram,id=b,size=129M", *options])),
        *("-numa", "node,memdev=a", "-numa", "node,memdev=b"),
    ]


class GuestRam(VmTest):
    """:avocado: enable"""

    def setUp(self):
        super().setUp()
        self.daemon = Daemon(self.host)
        self.disk = Path(self.enterContext(tempfile.TemporaryDirectory(dir=paths.BUILD)))

    def stopped(self, *args, accel="kvm", flags=(), program=paths.STOCK_QEMU):
        """A VM that never runs has memory slots even where KVM is too limited to boot Linux."""
        prefix = launched(*flags, runtime_dir=self.daemon.runtime_dir)["prefix"]
        accels = ["-accel", accel, "-accel", "tcg"]
        vm = Qemu(self.host, ["-S", *accels, *args], prefix=prefix, program=program)
        self._hosts.callback(vm.stop)
        return vm

    def doctors_row(self, vm):
        report = json.loads(self.host.run([paths.CTL, "--json", "doctor"]))
        return next(row for row in report["vms"] if row["pid"] == vm.pid)

    def assert_found(self, vm, mib):
        self.assertEqual(self.doctors_row(vm)["ram_bytes"], mib * MIB, "doctor")
        self.await_launcher(vm, mib)

    def await_launcher(self, vm, mib):
        def found():
            statuses = self.daemon.ask("status")["vms"]
            return [2 * status["frames"] for status in statuses if status["pid"] == vm.pid]

        wait_for(found, [mib].__eq__, pause=0.05, what=f"{mib} MiB")

    def check(self, *args):
        for accel in ("kvm", "tcg"):
            vm = self.stopped(*args, accel=accel)
            self.assert_found(vm, sum(vm.qmp("query-memory-size-summary").values()) // MIB)
            vm.stop()

    def plug(self, vm, name, mib, driver="pc-dimm", kind="ram", **options):
        vm.qmp("object-add", qom_type=f"memory-backend-{kind}", id=name, size=mib * MIB, **options)
        vm.qmp("device_add", driver=driver, memdev=name)

    def file_backend(self, name, size):
        path = self.disk / name
        return ["-object", f"memory-backend-file,id={name},size={size},share=on,mem-path={path}"]

    def test_the_last_size_counts(self):
        self.check("-m", "256M", "-m", "1G", "-device", "VGA,vgamem_mb=256,romfile=")

    def test_video_memory_is_no_dimm(self):
        self.check("-m", GROWING, "-device", "VGA,vgamem_mb=256,romfile=")
        self.check("-m", GROWING, "-global", "VGA.vgamem_mb=128", "-device", "VGA,romfile=")

    def test_a_configuration_file(self):
        config = self.host.new_path("config")
        config.write_text(CONFIG)
        self.check("-readconfig", config)
        vm = self.stopped("-readconfig", config)
        config.unlink()
        self.assert_found(vm, 640)

    def test_a_configuration_in_a_pipe_is_left_to_qemu(self):
        config = self.host.new_path("config")
        os.mkfifo(config)
        with ThreadPoolExecutor() as writer:
            writer.submit(config.write_text, CONFIG)
            vm = self.stopped("-readconfig", config)
        self.assert_found(vm, 640)

    def test_an_nvme_controllers_memory(self):
        nvme = ["-device", "nvme,serial=1,pmrdev=pmr"]
        self.check("-m", GROWING, *self.file_backend("pmr", "256M"), *nvme)

    def test_cxl_memory(self):
        self.check(
            *("-M", "q35,cxl=on", "-m", GROWING),
            *self.file_backend("cxl", "256M"),
            *self.file_backend("labels", "256M"),
            *("-device", "pxb-cxl,bus_nr=12,bus=pcie.0,id=host"),
            *("-device", "cxl-rp,port=0,bus=host,id=root,chassis=0,slot=2"),
            *("-device", "cxl-type3,bus=root,memdev=cxl,lsa=labels"),
        )

    def test_a_later_dimm_counts_and_a_later_nvdimm_does_not(self):
        for accel in ("kvm", "tcg"):
            vm = self.stopped("-m", GROWING, "-M", "nvdimm=on,mem-merge=off", accel=accel)
            file = {"mem_path": str(self.disk / accel), "share": True}
            self.plug(vm, "nvdimm", 256, "nvdimm", "file", **file)
            self.plug(vm, "dimm", 128)
            self.assert_found(vm, 384)

    def check_window(self, bar, *args, **options):
        """Maps a device's 64-bit BAR above 4 GiB, as firmware does."""
        vm = self.stopped("-m", GROWING, *args, **options)
        for register, value in ((0x10 + 4 * bar, 0), (0x14 + 4 * bar, 2), (4, 2)):
            vm.hmp(f"o/w 0xcf8 {1 << 31 | SLOT << 11 | register:#x}")
            vm.hmp(f"o/w 0xcfc {value:#x}")
        self.assertRegex(vm.hmp("info mtree -f"), r"0000000200000000-\w+ \(prio -?\d+, ram\)")
        # A report that has the DIMM is from after the window.
        self.plug(vm, "dimm", 128)
        self.assert_found(vm, 384)

    def test_the_window_of_ivshmem_doorbell(self):
        path = self.host.new_path("ivshmem")
        server = self.enterContext(socket.create_server(str(path), family=socket.AF_UNIX))
        memory = self.enterContext((self.disk / "shared").open("w+b"))
        memory.truncate(256 * MIB)

        def serve():
            peer = self.enterContext(server.accept()[0])
            version, peer_id, memory_follows = (struct.pack("<q", word) for word in (0, 0, -1))
            peer.sendall(version + peer_id)
            socket.send_fds(peer, [memory_follows], [memory.fileno()])

        with ThreadPoolExecutor() as thread:
            thread.submit(serve)
            self.check_window(
                2,
                *("-chardev", f"socket,id=server,path={path}"),
                *("-device", f"ivshmem-doorbell,chardev=server,addr={SLOT}"),
            )

    def test_the_window_of_qxl(self):
        """Only the installed QEMU comes with its module for qxl."""
        qxl = f"qxl,vram64_size_mb=512,addr={SLOT}"
        self.check_window(4, "-device", qxl, program=Path("/usr/bin/qemu-system-x86_64"))

    def test_doctor_sees_a_node_that_is_out_of_step(self):
        for program, obstacle in ((paths.STOCK_QEMU, "out-of-step"), (paths.QEMU, None)):
            vm = Qemu(self.host, ["-S", "-accel", "tcg", *odd_nodes()], program=program)
            self.assertEqual(self.doctors_row(vm)["obstacle"], obstacle)

    def test_doctor_sees_a_memfd_that_attach_cannot_help(self):
        memfd = ["-object", "memory-backend-memfd,id=ram,size=128M", "-M", "memory-backend=ram"]
        for program in (paths.STOCK_QEMU, paths.QEMU):
            vm = Qemu(self.host, ["-S", "-accel", "tcg", *memfd], program=program)
            aligned = windows(vm)[0].address % FRAME_BYTES == 0
            self.assertEqual(self.doctors_row(vm)["misplaced"], not aligned)

    def test_the_launcher_follows_a_node_that_qemu_moves(self):
        for accel in ("kvm", "tcg"):
            options = {"accel": accel, "flags": ["--budget=64M"], "program": paths.QEMU}
            vm = self.stopped(*odd_nodes("prealloc=on"), **options)
            wait_for(lambda vm=vm: held([vm])[0], (32).__ge__, what="the budget")
            # The nodes share one frame.
            self.await_launcher(vm, 256)
            vm.stop()

    def test_doctor_agrees_with_qemu_on_generated_layouts(self):
        for seed in range(25):
            layout = layouts.generate(seed, self.disk)
            vm = Qemu(self.host, ["-accel", "tcg", "-S", "-M", layout.machine, *layout.args])
            backends = vm.qmp("query-memdev")
            size = sum(each["size"] for each in backends if each["id"] in layout.ram)
            causes = {*layouts.expected_obstacles(vm, layout).values(), *layout.ram.values()}
            row = self.doctors_row(vm)
            vm.stop()
            self.assertEqual(row["ram_bytes"], size, f"seed {seed}: {layout}")
            causes -= {None, "partial"}
            self.assertIn(row["obstacle"], causes or {None}, f"seed {seed}: {layout}")
