# SPDX-License-Identifier: GPL-2.0-or-later
"""What scripts/test runs. A test that was skipped or cancelled counts as failed."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from harness import sanitized, selection
from harness.base.paths import BUILD, PAIR, PAIR_BUILD, PAIRS, QEMU, ROOT

JOBS = int(os.environ.get("JOBS", "2"))
# Most tests wait for a scan or a round, so more of them can run than there are CPUs. Each VM
# test may take 3 GiB.
SIDE_BY_SIDE = (
    min(3 * JOBS, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // (3 << 30)) or 1
)
# An emulated host needs two CPUs to itself, or each of its IPIs waits for the scheduler.
EMULATED_HOSTS = max(JOBS // 3, 1)
# The stages that boot no guest, and can therefore share the CPUs
CONCURRENT_STAGES = ("lint", "unit", "fuzz", "qtest", "libvirt")
SHOWN_LINES = 60
ENGINE_COVERAGE = 90
STEPS = ROOT / "scripts/steps"


@dataclass(frozen=True)
class Result:
    name: str
    passed: bool
    output: str = ""
    seconds: float = 0
    cpu_seconds: str = ""


def run(name: str, *argv: str | Path, **environment: str) -> Result:
    start = time.monotonic()
    done = subprocess.run(
        argv,
        cwd=ROOT,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    return Result(name, done.returncode == 0, done.stdout, time.monotonic() - start)


def lint() -> Iterator[Result]:
    script = ROOT / "scripts/lint"
    for check in run("list", script, "--list").output.split():
        yield run(check, script, check)


def unit() -> Iterator[Result]:
    folder = BUILD / "meson-sanitized"
    options = ["--werror", "-Db_sanitize=address,undefined", "-Db_lundef=false"]
    if not (folder / "build.ninja").exists():
        yield run("setup", "meson", "setup", folder, *options)
    log = folder / "meson-logs/testlog.json"
    log.unlink(missing_ok=True)
    whole = run("meson test", "meson", "test", "-C", folder, "-j", str(2 * JOBS), "-t", "3")
    if not log.exists():
        yield Result(whole.name, False, whole.output)
        return
    for test in map(json.loads, log.read_text().splitlines()):
        output = test["stdout"] + test.get("stderr", "")
        yield Result(test["name"], test["result"] == "OK", output, test["duration"])
    yield engine_coverage()


def engine_coverage() -> Result:
    folder = BUILD / "meson-coverage"
    if not (folder / "build.ninja").exists():
        run("setup", "meson", "setup", folder, "-Db_coverage=true")
    for counts in folder.rglob("*.gcda"):
        counts.unlink()
    tests = run("engine tests", "meson", "test", "-C", folder, "--suite", "engine")
    if not tests.passed:
        return tests
    name = f"the engine's tests reach {ENGINE_COVERAGE}% of its lines"
    return run(
        name, "gcovr", folder / "engine", "--filter=engine/", f"--fail-under-line={ENGINE_COVERAGE}"
    )


def fuzz() -> Iterator[Result]:
    for target in ("config", "link", "port", "profile", "virtqueue"):
        yield run(f"fuzz {target}", ROOT / "scripts/fuzz", target)


def qtests(qemu: Path = QEMU, label: str = "", leave_out: str = "") -> Iterator[Result]:
    program = PAIR_BUILD / "qemu/obj/tests/qtest/virtio-hugepage-test"

    def qtest(*arguments: str) -> Result:
        result = run(label + arguments[-1], program, *arguments, QTEST_QEMU_BINARY=str(qemu))
        return replace(result, passed=result.passed and "# SKIP" not in result.output)

    lines = qtest("-l").output.splitlines()
    names = [line for line in lines if line.startswith("/") and Path(line).name != leave_out]
    if not names:
        yield Result(f"{label}listing the qtests", False, "\n".join(lines))
    # They mostly wait for the device's next scan.
    with ThreadPoolExecutor(2 * JOBS) as pool:
        yield from pool.map(lambda name: qtest("-p", name), names)


def device() -> Iterator[Result]:
    yield run("ram-claim", PAIR_BUILD / "qemu/obj/tests/unit/test-ram-claim")
    yield from qtests()
    with ThreadPoolExecutor() as pool:
        under_asan = pool.submit(lambda: list(on_sanitized_qemu(sanitized.ADDRESS)))
        yield from under_tsan()
        yield from under_asan.result()


def on_sanitized_qemu(sanitizer: sanitized.Sanitizer, leave_out: str = "") -> Iterator[Result]:
    qemu = sanitizer.build()
    yield from qtests(qemu, f"{sanitizer.name}: ", leave_out)
    yield from avocado(sanitizer.name, in_tests(selection.SANITIZED_QEMU), VHP_QEMU=str(qemu))


def under_tsan() -> Iterator[Result]:
    # Its address space has no room for 4 TiB.
    yield from on_sanitized_qemu(sanitized.THREAD, "terabytes")
    # Only our QEMU can tell TSan of its coroutines. Without the device, it is as any other.
    yield from avocado(
        "tsan-launcher",
        in_tests(selection.SANITIZED_LAUNCHER),
        VHP_CARRIER="launcher",
        VHP_LAUNCHER=str(sanitized.build_launcher()),
        VHP_STOCK_QEMU=str(sanitized.THREAD.program),
    )


def libvirt() -> Iterator[Result]:
    yield run("libvirt's own tests", STEPS / "libvirt", "check")


def avocado(
    label: str, arguments: Sequence[str], parallel: int = SIDE_BY_SIDE, **environment: str
) -> Iterator[Result]:
    """Its own progress is shown, since these take long."""
    folder = BUILD / "avocado" / label
    shutil.rmtree(folder, ignore_errors=True)
    options = ["--job-results-dir", str(folder), "--max-parallel-tasks", str(parallel)]
    status = subprocess.run(
        ["avocado", "run", *options, *arguments],
        cwd=ROOT,
        env={**os.environ, **environment},
        check=False,
    ).returncode
    if status not in (0, 1):
        yield Result(f"avocado, {label}", False, f"it ended with {status}")
    for report in folder.glob("job-*/results.json"):
        for test in json.loads(report.read_text())["tests"]:
            details = f"{test['status']}: {test['fail_reason']}\nlog: {test['logfile']}"
            passed = test["status"] == "PASS"
            times = test["time_elapsed"], test["whiteboard"]
            yield Result(f"{label}: {test['name']}", passed, details, *times)


def in_tests(names: Sequence[str]) -> list[str]:
    return [f"tests/{name}" for name in names]


def vms(*, slow: bool) -> Iterator[Result]:
    files = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/avocado/*.py"))
    files.sort(key=lambda file: Path(file).name not in selection.LONGEST)
    speed = "" if slow else ",-slow"
    local = [f"--filter-by-tags=-emulated{speed}", "--filter-by-tags-include-empty"]
    yield from avocado("local", [*local, *files])
    yield from avocado("emulated", [f"--filter-by-tags=emulated{speed}", *files], EMULATED_HOSTS)


def on_other_pair() -> Iterator[Result]:
    yield run("the series", ROOT / "scripts/lint", "qemu_series")
    yield from avocado(PAIR, in_tests(selection.OTHER_PAIR))


def each_patch() -> Iterator[Result]:
    yield run("each patch builds and passes", ROOT / "scripts/check-qemu-series")


def on_debian_kernel(series: str) -> Iterator[Result]:
    yield run(f"getting {series}", STEPS / "guest-kernel", series)
    yield run("the module", STEPS / "module")
    yield from avocado(series, in_tests(selection.BY_KERNEL[series]), VHP_KERNEL=f"{series}.")


def on_stock_qemu(version: str) -> Iterator[Result]:
    yield run(f"getting QEMU {version}", STEPS / "stock-qemu", version)
    environment = {"VHP_CARRIER": "launcher", "VHP_STOCK_QEMU": version}
    for label, tests, parallel in (
        ("local", selection.BOTH_CARRIERS, SIDE_BY_SIDE),
        ("emulated", selection.BOTH_CARRIERS_EMULATED, EMULATED_HOSTS),
    ):
        yield from avocado(f"{version}-{label}", in_tests(tests), parallel, **environment)
    own = in_tests(selection.LAUNCHER_ONLY)
    yield from avocado(version, own, EMULATED_HOSTS, VHP_STOCK_QEMU=version)


def on_debug_kernel(kernels: Sequence[str], tests: Sequence[str]) -> Iterator[Result]:
    """Builds them all, and tests on the last."""
    for kernel in kernels:
        print(f"==> Building {kernel}, unless it is up to date", flush=True)
        yield (built := run(f"building {kernel}", STEPS / "small-kernel", kernel))
        if not built.passed:
            return
    # The checkers make the guest several times slower.
    yield from avocado(kernel, in_tests(tests), JOBS, VHP_KERNEL=kernel, VHP_PATIENCE="4")


def run_stage(stage: str, results: Iterator[Result]) -> list[Result]:
    print(f"==> {stage}", flush=True)
    start = time.monotonic()
    finished = []
    for result in results:
        finished.append(result)
        verdict = "ok  " if result.passed else "FAIL"
        details = [] if result.passed else result.output.splitlines()[-SHOWN_LINES:]
        cpu = result.cpu_seconds and f", {result.cpu_seconds} s of CPU"
        # In one piece, since other stages print too
        lines = [f"{verdict} {result.name} ({result.seconds:.0f} s{cpu})", *details]
        print("".join(f"{line}\n" for line in lines), end="", flush=True)
    if not finished:
        print(f"FAIL {stage} ran nothing")
    print(f"==> {stage} took {time.monotonic() - start:.0f} s", flush=True)
    return finished or [Result(stage, False)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test", description="Runs lint and the tests.")
    stages: dict[str, Callable[[], Iterator[Result]]] = {
        "lint": lint,
        "unit": unit,
        "fuzz": fuzz,
        "qtest": device,
        "libvirt": libvirt,
        "vm": lambda: vms(slow=options.slow),
        "pair": on_other_pair,
        "patches": each_patch,
    }
    usual = ["lint", "unit", "fuzz", "qtest", "libvirt", "vm"]
    if PAIRS[0] != PAIR:
        usual = ["qtest", "libvirt", "pair"]
    # scripts/test has acted on it already.
    parser.add_argument("--pair", choices=PAIRS, help="only test this QEMU and its libvirt")
    parser.add_argument("--quick", action="store_true", help="leave out the tests that boot VMs")
    parser.add_argument("--slow", action="store_true", help="add the VM tests that take long")
    parser.add_argument("--only", action="append", choices=stages, help="run just this stage")
    parser.add_argument(
        "--debug-kernel", action="store_true", help="only test the module, under KASAN and lockdep"
    )
    parser.add_argument(
        "--kernel-series", action="store_true", help="only test our guest kernel series, likewise"
    )
    parser.add_argument(
        "--kernel", choices=selection.BY_KERNEL, help="only test the module, on this Debian kernel"
    )
    parser.add_argument(
        "--stock-qemu",
        choices=selection.STOCK_QEMUS,
        help="only test the launcher, on this Debian QEMU",
    )
    options = parser.parse_args()
    if options.debug_kernel or options.kernel_series or options.kernel or options.stock_qemu:
        stages, options.only, usual = {}, None, []
    if options.debug_kernel:
        stages["debug-kernel"] = lambda: on_debug_kernel(["debug-stock"], selection.DEBUG_KERNEL)
    if options.kernel_series:
        kernels = ["debug-stock", "debug-series"]
        stages["kernel-series"] = lambda: on_debug_kernel(kernels, selection.KERNEL_SERIES)
    if options.kernel:
        stages[options.kernel] = lambda: on_debian_kernel(options.kernel)
    if options.stock_qemu:
        stages[options.stock_qemu] = lambda: on_stock_qemu(options.stock_qemu)

    left_out = ("vm", "pair") if options.quick else ()
    chosen = options.only or [stage for stage in usual or stages if stage not in left_out]
    with ThreadPoolExecutor() as pool:
        together = [stage for stage in chosen if stage in CONCURRENT_STAGES]
        finished = list(pool.map(lambda stage: run_stage(stage, stages[stage]()), together))
    finished += [run_stage(stage, stages[stage]()) for stage in chosen if stage not in together]
    results = [result for each in finished for result in each]
    failed = [result.name for result in results if not result.passed]
    for name in failed:
        print(f"failed: {name}")
    print(f"{len(results) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
