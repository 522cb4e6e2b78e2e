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
from dataclasses import dataclass
from pathlib import Path

from harness import sanitized, selection
from harness.base.paths import BUILD, PAIR, PAIR_BUILD, PAIRS, QEMU, ROOT

JOBS = int(os.environ.get("JOBS", "2"))
SHOWN_LINES = 60
ENGINE_COVERAGE = 90
STEPS = ROOT / "scripts/steps"


@dataclass(frozen=True)
class Result:
    name: str
    passed: bool
    output: str = ""


def run(name: str, *argv: str | Path, **environment: str) -> Result:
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
    return Result(name, done.returncode == 0, done.stdout)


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
    whole = run("meson test", "meson", "test", "-C", folder, "-j", str(JOBS), "-t", "3")
    if not log.exists():
        yield Result(whole.name, False, whole.output)
        return
    for test in map(json.loads, log.read_text().splitlines()):
        yield Result(test["name"], test["result"] == "OK", test["stdout"] + test.get("stderr", ""))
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
    return run(name, "gcovr", folder, "--filter=engine/", f"--fail-under-line={ENGINE_COVERAGE}")


def fuzz() -> Iterator[Result]:
    for target in ("config", "link", "port", "profile", "virtqueue"):
        yield run(f"fuzz {target}", ROOT / "scripts/fuzz", target)


def qtests(qemu: Path = QEMU, label: str = "", leave_out: str = "") -> Iterator[Result]:
    program = PAIR_BUILD / "qemu/obj/tests/qtest/virtio-hugepage-test"

    def qtest(*arguments: str) -> Result:
        result = run(label + arguments[-1], program, *arguments, QTEST_QEMU_BINARY=str(qemu))
        return Result(result.name, result.passed and "# SKIP" not in result.output, result.output)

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
    # TSan's address space has no room for 4 TiB.
    for sanitizer, leave_out in ((sanitized.ADDRESS, ""), (sanitized.THREAD, "terabytes")):
        qemu = sanitizer.build()
        yield from qtests(qemu, f"{sanitizer.name}: ", leave_out)
        yield from avocado(sanitizer.name, in_tests(selection.SANITIZED_QEMU), VHP_QEMU=str(qemu))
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
    label: str, arguments: Sequence[str], parallel: int = min(JOBS, 4), **environment: str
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
            yield Result(f"{label}: {test['name']}", test["status"] == "PASS", details)


def in_tests(names: Sequence[str]) -> list[str]:
    return [f"tests/{name}" for name in names]


def vms(*, slow: bool) -> Iterator[Result]:
    files = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/avocado/*.py"))
    speed = "" if slow else ",-slow"
    local = [f"--filter-by-tags=-emulated{speed}", "--filter-by-tags-include-empty"]
    yield from avocado("local", [*local, *files])
    # An emulated host needs two CPUs to itself, or each of its IPIs waits for the scheduler.
    yield from avocado("emulated", [f"--filter-by-tags=emulated{speed}", *files], max(JOBS // 3, 1))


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
        ("local", selection.BOTH_CARRIERS, min(JOBS, 4)),
        ("emulated", selection.BOTH_CARRIERS_EMULATED, max(JOBS // 3, 1)),
    ):
        yield from avocado(f"{version}-{label}", in_tests(tests), parallel, **environment)
    own = in_tests(selection.LAUNCHER_ONLY)
    yield from avocado(version, own, max(JOBS // 3, 1), VHP_STOCK_QEMU=version)


def on_debug_kernel(kernels: Sequence[str], tests: Sequence[str]) -> Iterator[Result]:
    """Builds them all, and tests on the last."""
    for kernel in kernels:
        print(f"==> Building {kernel}, unless it is up to date", flush=True)
        yield (built := run(f"building {kernel}", STEPS / "small-kernel", kernel))
        if not built.passed:
            return
    # The checkers make the guest several times slower.
    yield from avocado(kernel, in_tests(tests), VHP_KERNEL=kernel, VHP_PATIENCE="4")


def run_stage(stage: str, results: Iterator[Result]) -> list[Result]:
    print(f"==> {stage}", flush=True)
    start = time.monotonic()
    finished = []
    for result in results:
        finished.append(result)
        print(f"{'ok  ' if result.passed else 'FAIL'} {result.name}", flush=True)
        if not result.passed:
            print(*result.output.splitlines()[-SHOWN_LINES:], sep="\n", flush=True)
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
    results = [result for stage in chosen for result in run_stage(stage, stages[stage]())]
    failed = [result.name for result in results if not result.passed]
    for name in failed:
        print(f"failed: {name}")
    print(f"{len(results) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
