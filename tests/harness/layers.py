# SPDX-License-Identifier: GPL-2.0-or-later
"""Checks that the code keeps the layers of docs/design.md, and has no circles.

A C file and its header count as one. It depends on what it includes, and on any other that defines
a function which it names: a shared header cannot hide a circle.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from harness.base.paths import ROOT

DEVICE = "qemu-patches/src/hw/virtio/hugepage"
MODULE = "guest-driver/module"
AGENT = "guest-driver/agent"
DAEMON = "host-kvm/daemon"
HARNESS = "tests/harness"
SHARED = ("include", "lib")
CARRIED = (*SHARED, "engine", "host-kvm/common", "host-kvm/carrier")

# What each part may use beside itself
PARTS: dict[str, tuple[str, ...]] = {
    "include": (),
    "lib": ("include",),
    "engine": SHARED,
    DEVICE: (*SHARED, "engine"),
    "host-kvm/common": SHARED,
    DAEMON: (*SHARED, "host-kvm/common"),
    "host-kvm/observer": (*SHARED, "host-kvm/common"),
    "host-kvm/ctl": (*SHARED, "host-kvm/common"),
    "host-kvm/carrier": (*SHARED, "engine", "host-kvm/common"),
    "host-kvm/launcher": CARRIED,
    "host-kvm/attach": CARRIED,
    MODULE: ("include",),
    AGENT: SHARED,
    HARNESS: (),
}
# A part's folders, lowest first. The empty name stands for its own files.
FOLDERS: dict[str, str] = {
    "engine": "policy,,linux",
    AGENT: "policy,",
    DAEMON: "policy,io,core,heat,link,admin,",
    MODULE: "kernel,frames,options,allocator,heat,jobs,sort,interfaces,",
    HARNESS: "base,machines,peers,libvirt,loads,",
}
WITHOUT_IO = r"<(errno|limits|std(bool|def|int|lib)|string|sys/mman)\.h>"
# The headers from outside the project that these may include
OUTSIDE = {
    "engine/policy": WITHOUT_IO,
    f"{AGENT}/policy": WITHOUT_IO,
    f"{DAEMON}/policy": WITHOUT_IO,
    "engine": r"<(errno|glib|std(bool|def|int)|string)\.h>",
    "engine/linux": r"<.*>",
}

Graph = dict[Path, set[Path]]


def part_of(path: Path) -> str:
    return next(part for part in PARTS if path.is_relative_to(part))


def height(path: Path) -> int:
    part = part_of(path)
    folder = "/".join(path.relative_to(part).parent.parts)
    return FOLDERS.get(part, "").split(",").index(folder)


def may_use(user: Path, used: Path) -> bool:
    if part_of(user) == part_of(used):
        return height(used) <= height(user)
    return part_of(used) in PARTS[part_of(user)]


def read_sources() -> dict[Path, str]:
    patterns = [f"{part}/*.{suffix}" for part in PARTS for suffix in ("c", "h", "py")]
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split()
    return {
        Path(name): re.sub(r"/\*.*?\*/", "", (ROOT / name).read_text(), flags=re.DOTALL)
        for name in names
        if (ROOT / name).exists()
    }


def includes(path: Path, sources: dict[Path, str]) -> Iterator[tuple[str, Path | None]]:
    """Each as it is written, and the file if it is ours"""
    folders = (path.parent, part_of(path), "", "include", "host-kvm/common", "host-kvm/carrier")
    for written in re.findall(r'^#include (["<].*[">])', sources[path], re.MULTILINE):
        candidates = (Path(folder, written[1:-1]) for folder in folders)
        yield written, next((file for file in candidates if file in sources), None)


def imports(text: str) -> Iterator[Path]:
    for package, names in re.findall(r"^from (harness\S*) import (.*)", text, re.MULTILINE):
        module = Path("tests", *package.split("."))
        yield module
        yield from (module / name for name in names.split(", "))


def dependencies(sources: dict[Path, str]) -> Graph:
    graph: Graph = {path.with_suffix(""): set() for path in sources}
    functions = {
        path: set(re.findall(r"^(?!static)\w[\w *]*?(\w+)\([^;{]*\)\n{", text, re.MULTILINE))
        for path, text in sources.items()
        if path.suffix == ".c"
    }
    for path, text in sources.items():
        used = graph[path.with_suffix("")]
        used.update(file.with_suffix("") for _, file in includes(path, sources) if file)
        used.update(module for module in imports(text) if module in graph)
        named = set(re.findall(r"\w+", text)) - functions.get(path, set()) - {"main"}
        # A header may declare its own file's functions, or those of alternative files.
        if path.suffix == ".c":
            used.update(
                other.with_suffix("")
                for other, defined in functions.items()
                if part_of(other) == part_of(path) and defined & named
            )
        used.discard(path.with_suffix(""))
    return graph


def problems(sources: dict[Path, str]) -> Iterator[str]:
    graph = dependencies(sources)
    for user, used in graph.items():
        yield from (f"{user} must not use {file}" for file in used if not may_use(user, file))
    for path in sources:
        allowed = OUTSIDE.get(str(path.parent), OUTSIDE.get(part_of(path), ".*"))
        for written, file in includes(path, sources):
            if not file and not re.fullmatch(allowed, written):
                yield f"{path} must not include {written}"
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        yield "a circle: " + " <- ".join(map(str, error.args[1]))


if __name__ == "__main__":
    sys.exit("\n".join(problems(read_sources())) or None)
