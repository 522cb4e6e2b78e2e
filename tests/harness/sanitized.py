# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU with the device compiled under a sanitizer. The rest of it is linked as it is."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.base.paths import BUILD, LAUNCHER, LAUNCHER_LIBRARY, PAIR_BUILD, ROOT

OBJECTS = PAIR_BUILD / "qemu/obj"
PROGRAM = "qemu-system-x86_64"
# A sanitizer must also be told when a coroutine switches stacks.
SOURCES = ("hw/virtio/hugepage/", "system/ram-claim.c", "util/coroutine-ucontext.c")
OPTIONS = {
    # QEMU frees little at exit. The soak test looks for leaks.
    "ASAN_OPTIONS": "abort_on_error=1:detect_leaks=0",
    "UBSAN_OPTIONS": "abort_on_error=1:print_stacktrace=1",
    # It cannot see the atomics in the rest of QEMU, and takes a coroutine that
    # lets go of the big lock for another thread.
    "TSAN_OPTIONS": "halt_on_error=1:ignore_interceptors_accesses=1:report_mutex_bugs=0"
    ":report_thread_leaks=0",
    "G_SLICE": "always-malloc",
}


@dataclass(frozen=True)
class Sanitizer:
    name: str
    flags: tuple[str, ...]
    defines: tuple[str, ...] = ()

    @property
    def program(self) -> Path:
        """Beside the real one, where it finds its firmware"""
        return OBJECTS / f"{PROGRAM}-{self.name}"

    def build(self) -> Path:
        """Returns a script that runs it."""
        folder = PAIR_BUILD / "qemu" / self.name
        folder.mkdir(exist_ok=True)
        header = folder / "config.h"
        defines = (f"#define {name} 1\n" for name in self.defines)
        header.write_text("".join(['#include "qemu/osdep.h"\n', *defines]))

        steps = json.loads(_run("ninja", "-t", "compdb", "-x"))
        link = next(shlex.split(step["command"]) for step in steps if step["output"] == PROGRAM)
        for step in steps:
            ours = step["output"].endswith(".o") and any(part in step["file"] for part in SOURCES)
            if ours and (step["output"] in link or "coroutine" in step["file"]):
                made = str(folder / Path(step["output"]).name)
                argv = [word.replace(step["output"], made) for word in shlex.split(step["command"])]
                _run(*argv, *self.flags, "-g1", "-D_FORTIFY_SOURCE=0", "-include", str(header))
                # Ahead of the libraries, so that it stands in for one of their members too
                link = [word for word in link if word != step["output"]]
                link.insert(link.index("-o"), made)

        link[link.index("-o") + 1] = str(self.program)
        _run(*link, *self.flags)
        return _wrap(self.program, folder / PROGRAM)


def _wrap(program: Path, script: Path) -> Path:
    settings = " ".join(f"{name}={value}" for name, value in OPTIONS.items())
    # Their shadow memory has a fixed place.
    script.write_text(f'#!/bin/sh\n{settings} exec setarch -R {shlex.quote(str(program))} "$@"\n')
    script.chmod(0o755)
    return script


def build_launcher() -> Path:
    """Returns a script that runs it, with its library under TSan."""
    folder = BUILD / "meson-tsan"
    if not (folder / "build.ninja").exists():
        _run("meson", "setup", str(folder), str(ROOT), "-Db_sanitize=thread", "-Db_lundef=false")
    _run(
        "ninja",
        "-C",
        str(folder),
        *(f"host-kvm/launcher/{file.name}" for file in (LAUNCHER, LAUNCHER_LIBRARY)),
    )
    return _wrap(folder / "host-kvm/launcher" / LAUNCHER.name, folder / LAUNCHER.name)


def _run(*argv: str) -> str:
    environment = {**os.environ, "CCACHE_BASEDIR": str(BUILD.parent)}
    return subprocess.check_output(argv, cwd=OBJECTS, env=environment, text=True)


ADDRESS = Sanitizer("asan", ("-fsanitize=address,undefined", "-fno-sanitize-recover=all"))
THREAD = Sanitizer("tsan", ("-fsanitize=thread", "-Wno-tsan"), ("CONFIG_TSAN",))
