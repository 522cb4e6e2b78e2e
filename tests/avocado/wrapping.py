# SPDX-License-Identifier: GPL-2.0-or-later
"""The ways in which people and managers start QEMU through the launcher."""

import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads.sharing import held
from harness.machines.launcher import PORT_NAME, launched
from harness.machines.process import Qemu, device_args
from harness.peers.daemon import Daemon

UUID = "6f1c1d0e-2b3a-4c5d-8e9f-0a1b2c3d4e5f"
STOPPED = ["-S", "-accel", "tcg,tb-size=16"]
LAUNCH = launched()["prefix"]
LINK = "virtio-hugepage-run-qemu-system-x86_64"
AS_ROOT = ["sudo"] if os.geteuid() else []
MIB = 1 << 20
# Like Incus's, it allows one emulator, and denies two files that the engine reads.
INCUS_PROFILE = """
@{{PROC}}=/proc/
@{{pid}}=[0-9]*
@{{run}}=/run/
profile incus flags=(attach_disconnected) {{
  network, signal, unix, ptrace (readby, tracedby),
  capability dac_override, capability setgid, capability setuid,
  /{{lib,lib64,usr}}/** mr,
  {build}/** mr,
  /{{dev,tmp}}/** rw,
  @{{PROC}}/@{{pid}}/task/*/comm rw,
  {emulator} mrix,
  deny @{{PROC}}/@{{pid}}/cgroup r,
  deny /sys/kernel/mm/transparent_hugepage/hpage_pmd_size r,
  {raw}
}}
"""
# What a launched VM needs in addition
INCUS_RAW_APPARMOR = f"""
include "{paths.APPARMOR_RULES}"
{paths.STOCK_QEMU} mrix,
@{{PROC}}/@{{pid}}/task/*/cgroup r,
/sys/fs/cgroup/**/memory.{{current,high,max}} r,
"""
INCUS_CONFIG = """
[memory]
size = "128M"
[object "mem0"]
qom-type = "memory-backend-memfd"
size = "128M"
share = "on"
prealloc = "on"
[numa]
type = "node"
nodeid = "0"
memdev = "mem0"
"""


def has_engine(pid):
    names = Path(f"/proc/{pid}/task").glob("*/comm")
    return "virtio-hugepage\n" in [name.read_text() for name in names]


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    return done.returncode, done.stdout + done.stderr


class Wrapping(VmTest):
    """:avocado: disable"""

    def setUp(self):
        super().setUp()
        self.bin = self.host.new_path("bin")
        self.bin.mkdir()

    def stopped(self, *args, prefix=LAUNCH, program=paths.STOCK_QEMU):
        vm = Qemu(self.host, [*STOPPED, *args], prefix=prefix, program=program)
        self._hosts.callback(vm.stop)
        return vm

    def await_engine(self, vm):
        wait_for(lambda: has_engine(vm.pid), pause=0.02, what="the engine")
        self.assertEqual(vm.logs(), "")

    def script(self, text, shell="/bin/sh"):
        path = self.host.new_path("script")
        path.write_text(f"#!{shell}\n{text}\n")
        path.chmod(0o755)
        return path

    def link(self, name, target):
        (self.bin / name).symlink_to(target)
        return self.bin / name


class Wrappers(Wrapping):
    """:avocado: enable"""

    def test_the_engine_follows_the_exec(self):
        cpu = str(min(os.sched_getaffinity(0)))
        for wrapper in (
            ["taskset", "-c", cpu],
            ["nice", "env", "A=b"],
            [self.script('dirname "$1" >/dev/null; exec "$@"')],
            [self.script('exec "$@"', "/bin/bash")],
            LAUNCH,
        ):
            self.await_engine(self.stopped(prefix=[*LAUNCH, *wrapper]))

    def test_qemus_children_see_no_trace(self):
        def childs_environment(prefix):
            file = self.host.new_path("environment")
            vm = self.stopped(prefix=prefix)
            vm.qmp("migrate", uri=f"exec:env >{file}.new; mv {file}.new {file}; cat >/dev/null")
            wait_for(file.exists, pause=0.02, what="QEMU's child")
            return sorted(file.read_text().splitlines())

        prepend = self.script('LD_PRELOAD="libm.so.6${LD_PRELOAD:+ $LD_PRELOAD}" exec "$@"')
        for before, after in (
            ([], []),
            (["env", "LD_PRELOAD=libm.so.6"], ["nice"]),
            ([], [prepend]),
        ):
            plain = childs_environment([*before, *after])
            self.assertEqual(childs_environment([*before, *LAUNCH, *after]), plain)
            self.assertEqual(childs_environment([*before, *LAUNCH, *LAUNCH, *after]), plain)

    def test_a_wrapper_that_clears_the_environment_gets_a_line(self):
        vm = self.stopped(prefix=[*LAUNCH, "env", "-i"])
        self.assertRegex(vm.logs(), "^.* standing down: .* with a cleared environment\n$")

    def test_a_static_qemu_gets_a_line(self):
        source = self.host.new_path("static").with_suffix(".c")
        for banner, lines in (("QEMU emulator version 1", 1), ("a wrapper", 0)):
            source.write_text(f'int puts(const char *); int main() {{ puts("{banner}"); }}')
            self.host.run(["cc", "-static", source, "-o", self.bin / "static"])
            _, text = run(*LAUNCH, self.bin / "static")
            self.assertEqual(text.count("is statically linked"), lines, text)

    def test_options(self):
        version = re.findall(r'"([\d.]+)"', (paths.ROOT / "lib/version.h").read_text())[0]
        self.assertEqual(run(paths.LAUNCHER, "--version"), (0, f"virtio-hugepage-run {version}\n"))
        daemon = Daemon(self.host)
        for word, promotes in (("yes", True), ("no", False), ("true", True), ("OFF", False)):
            how = launched(f"--promote={word}", runtime_dir=daemon.runtime_dir)
            vm = self.stopped(prefix=how["prefix"])
            wait_for(
                lambda: [(vm["pid"], vm["promote"]) for vm in daemon.ask("status")["vms"]],
                [(vm.pid, promotes)].__eq__,
                what=f"promote={word}",
            )
            vm.stop()


class Links(Wrapping):
    """:avocado: enable"""

    def test_a_link_to_our_link_is_like_a_link_to_qemu(self):
        """Proxmox and its ksmtuned know a VM by the name kvm, and QEMU prefers KVM for it."""
        self.link("qemu-system-x86_64", paths.STOCK_QEMU)
        self.link(LINK, paths.LAUNCHER)
        kvm, other = self.link("kvm", LINK), self.link("qemu-kvm-one", "kvm")
        search = ["env", f"PATH={self.bin}"]
        for prefix, program in (([], kvm), ([], other), (search, Path("kvm"))):
            vm = self.stopped(prefix=prefix, program=program)
            self.await_engine(vm)
            self.assertEqual(self.host.read(f"/proc/{vm.pid}/comm"), f"{program.name}\n")
            self.assertEqual(self.host.read(f"/proc/{vm.pid}/cmdline").split("\0")[0], str(program))

        vm = self.stopped(prefix=[], program=self.bin / LINK)
        self.await_engine(vm)
        self.assertEqual(self.host.read(f"/proc/{vm.pid}/comm"), "qemu-system-x86\n")

    def test_a_circle_of_links_is_refused(self):
        self.link(LINK, paths.LAUNCHER)
        status, text = run(self.link("qemu-system-x86_64", LINK), "-version", timeout=60)
        self.assertEqual((status, "leads back to the launcher" in text), (126, True), text)


class Configuration(Wrapping):
    """:avocado: enable"""

    def test_the_uuid_is_qemus(self):
        daemon = Daemon(self.host, config=f"[vm one]\nuuid = {UUID}\nweight = 7\n")
        smbios, other = ["-smbios", f"type=1,uuid={UUID}"], ["-uuid", UUID[::-1][:8] + UUID[8:]]
        launcher = launched(runtime_dir=daemon.runtime_dir)["prefix"]
        for vm in (
            self.stopped(*smbios, prefix=launcher),
            self.stopped(*other, *smbios, "-smbios", "type=1,serial=1", prefix=launcher),
            self.stopped("-smbios", f"type=1,uuid={other[1]}", "-uuid", UUID, prefix=launcher),
            self.stopped(
                *smbios, *device_args("", daemon.runtime_dir), prefix=[], program=paths.QEMU
            ),
        ):
            self.assertEqual(vm.qmp("query-uuid")["UUID"], UUID)
            (status,) = wait_for(
                lambda pid=vm.pid: [v for v in daemon.ask("status")["vms"] if v["pid"] == pid],
                what="the VM's report",
            )
            self.assertEqual((status["uuid"], status["weight"]), (UUID, 7))

    def test_a_port_in_a_configuration_file(self):
        config = self.host.new_path("config")
        config.write_text(f"""
[chardev "port"]
  backend = "socket"
  path = "{self.host.new_path("port")}"
  server = "on"
  wait = "off"
[device]
  driver = "virtio-serial-pci"
[device]
  driver = "virtserialport"
  chardev = "port"
  name = "{PORT_NAME}"
""")
        vm = self.stopped("-readconfig", config)
        wait_for(
            lambda: {each["label"]: each["filename"] for each in vm.qmp("query-chardev")}["port"],
            lambda name: not name.startswith("disconnected"),
            what="the launcher to connect",
        )
        self.assertEqual(vm.logs(), "")

    def test_a_configuration_that_it_cannot_read_gets_a_line(self):
        self.assertIn("cannot read /dev/null", self.stopped("-readconfig", "/dev/null").logs())


class Unprivileged(Wrapping):
    """Root is exempt from RLIMIT_NPROC, and gains nothing from a file's capabilities.

    :avocado: enable
    """

    def setUp(self):
        super().setUp()
        self.host.scratch.chmod(0o755)
        for file in (paths.LAUNCHER, paths.LAUNCHER_LIBRARY):
            shutil.copy(file, self.bin)
        self.launcher = [self.bin / paths.LAUNCHER.name, "--runtime-dir=/nonexistent"]
        # RLIMIT_NPROC counts all of a user's threads, so the test needs a user of its own.
        user = 1_000_000_000 + os.getpid()
        self.as_user = [*AS_ROOT, "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]

    def start_and_quit(self, *command):
        """Returns whether QEMU started and answered, and what was said on standard error."""
        done = subprocess.run(
            [*self.as_user, *command, *STOPPED, "-nodefaults", "-display", "none", "-qmp", "stdio"],
            input='{"execute": "qmp_capabilities"}{"execute": "quit"}\n',
            capture_output=True,
            text=True,
            check=False,
            timeout=120,
        )
        return done.returncode == 0, done.stderr

    def test_a_file_capability_gets_a_line(self):
        qemu = shutil.copy(paths.STOCK_QEMU, self.bin)
        self.host.run(["setcap", "cap_net_admin+ep", qemu], as_root=True)
        for wrapper in ([], ["nice"], [self.script('exec "$@"')]):
            status, text = run(*self.as_user, *self.launcher, *wrapper, qemu, "-version")
            self.assertEqual(status, 0)
            self.assertEqual(text.count(f"standing down: {qemu} has file capabilities"), 1, text)
        status, text = run(*AS_ROOT, *self.launcher, qemu, "-version")
        self.assertNotIn("standing down", text)

    def test_it_gives_up_its_thread_for_qemus(self):
        def start(threads, *prefix):
            return self.start_and_quit("prlimit", f"--nproc={threads}", *prefix, paths.STOCK_QEMU)

        least = next(threads for threads in itertools.count(1) if start(threads)[0])
        for _ in range(10):
            started, text = start(least, *self.launcher)
            self.assertTrue(started, text)
            self.assertEqual(text.count("standing down"), 1, text)
        self.assertEqual(start(least + 1, *self.launcher), (True, ""))

    def test_it_takes_no_address_space_that_qemu_may_need(self):
        def start(limit, mib, *prefix):
            # With more arenas, what QEMU needs would depend on which thread came first.
            limits = ["env", "MALLOC_ARENA_MAX=1", "prlimit", f"--{limit}={mib * MIB}"]
            return self.start_and_quit(*limits, *prefix, paths.STOCK_QEMU)

        for limit in ("as", "data"):
            too_little, enough = 128, 1152
            while enough - too_little > 4:
                middle = (too_little + enough) // 2
                if start(limit, middle)[0]:
                    enough = middle
                else:
                    too_little = middle
            started, text = start(limit, enough + 2, *self.launcher)
            self.assertTrue(started, text)
            self.assertIn(f"standing down: RLIMIT_{limit.upper()} ", text)
            self.assertEqual(start(limit, 16384, *self.launcher), (True, ""))


class Incus(VmTest):
    """:avocado: enable"""

    def install(self, host):
        """Returns the launcher's real path, which is what Incus allows."""
        folder, stock = "/usr/lib/any/virtio-hugepage", paths.STOCK_QEMU
        host.machine.shell.run(
            f"mkdir -p {folder} /usr/local/bin"
            f" && cp {paths.LAUNCHER} {paths.LAUNCHER_LIBRARY} {folder}"
            f" && ln -s {folder}/{paths.LAUNCHER.name} {stock.with_name(LINK)}"
            f" && ln -s {stock.with_name(LINK)} /usr/local/bin/qemu-system-x86_64"
        )
        return f"{folder}/{paths.LAUNCHER.name}"

    def test_the_launcher_under_a_model_of_its_profile(self):
        """:avocado: tags=emulated,slow"""
        options = {"append": "security=apparmor", "programs": [paths.APPARMOR_PARSER]}
        host = self.use_emulated_host(memory_mib=1024, stock_qemu=True, **options)
        host.machine.shell.run("mount -t securityfs none /sys/kernel/security")
        profile = INCUS_PROFILE.format(
            build=paths.BUILD, emulator=self.install(host), raw=INCUS_RAW_APPARMOR
        )
        host.write("/tmp/profile", profile)
        host.run([paths.APPARMOR_PARSER, "--skip-cache", "/tmp/profile"])
        host.write("/tmp/qemu.conf", INCUS_CONFIG)
        group = "/sys/fs/cgroup/incus.service"
        host.write("/sys/fs/cgroup/cgroup.subtree_control", "+memory")
        host.run(["mkdir", group])
        daemon = Daemon(host, runtime_dir=Path("/run/virtio-hugepage"))

        enter = f"echo $$ >{group}/cgroup.procs && echo exec incus >/proc/self/attr/apparmor/exec"
        older = "-runas" in host.run([paths.STOCK_QEMU, "-help"])
        user = ["-runas", "65534:65534"] if older else ["-run-with", "user=65534:65534"]
        vm = Qemu(
            host,
            ["-S", "-accel", "kvm", "-readconfig", "/tmp/qemu.conf", *user],
            prefix=["sh", "-c", f'{enter} && exec "$@"', "sh"],
            program=Path("/usr/local/bin/qemu-system-x86_64"),
        )
        self.assertEqual(host.read(f"/proc/{vm.pid}/attr/apparmor/current"), "incus (enforce)\n")
        wait_for(lambda: held([vm])[0] == 63, what="the promotions")
        wait_for(
            lambda: [(each["state"], each["reason"]) for each in daemon.ask("status")["vms"]],
            lambda states: [state for state, _ in states] == ["settled"],
            what="the VM to settle",
        )
        self.assertEqual(vm.logs(), "")
