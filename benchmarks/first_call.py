"""How long each row's kernels take to compile for an H200, and whether they spill. It needs no GPU.

    python benchmarks/first_call.py [--sweep] [ROW ...]

Times are by the clock, with an empty cache, so run it on an idle machine.
The exit status is 1 if a kernel misses the limit.
"""

import argparse
import contextlib
import functools
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

import fusedlab
from fusedlab import workbook
from fusedlab.bench.measure import switches
from fusedlab.bench.sweep import neighbours
from fusedlab.bench.workloads import WORKLOADS, Workload
from fusedlab.ops import target
from fusedlab.ops.replay import ReplayCache
from fusedlab.runtime.kernel import Kernel
from fusedlab.runtime.launcher import Launcher

LIMIT_SECONDS = 3
ARCH = "sm_90a"

_launched: list[Kernel] = []


def only_noted(launcher: Launcher, *arguments: Any) -> None:
    _launched.append(launcher.kernel)


@contextlib.contextmanager
def as_on_an_h200() -> Iterator[None]:
    """The tiles depend on the count of multiprocessors. And a replayed call would hide its kernels."""
    card = target.SIMULATED[ARCH]._replace(multiprocessors=132)
    replaying = mock.patch.object(ReplayCache, "capture", lambda cache, key, tensors, call: call())
    with mock.patch.dict(target.SIMULATED, {ARCH: card}), replaying, fusedlab.simulate(ARCH):
        yield


def kernels_of(workload: Workload) -> list[Kernel]:
    """Goes through the row's call at full size, with every launch left out."""
    _launched.clear()
    module = workload.module("cpu")
    module = fusedlab.fuse(module) if workload.route != "modules" else module
    x = torch.empty(workload.shape, memory_format=workload.layout, requires_grad=workload.mode == "step")
    with mock.patch.object(Launcher, "__call__", only_noted), as_on_an_h200(), switches(workload):
        with torch.set_grad_enabled(workload.mode in ("step", "network")):
            y = module(x)
        if y.requires_grad:
            y.backward(torch.empty_like(y))
    return list(dict.fromkeys(_launched))


@functools.cache
def compiled(kernel: Kernel) -> tuple[float, int]:
    """Its seconds to compile, and the bytes that a thread spills."""
    start = time.perf_counter()  # by the clock, since NVRTC runs in another process
    spilled = kernel.resources(ARCH).spill_bytes
    return time.perf_counter() - start, spilled


def figures(workload: Workload) -> dict[str, Any]:
    seconds, spills = zip(*map(compiled, kernels_of(workload)), strict=True)
    return {
        "kernels": len(seconds),
        "all, s": sum(seconds),
        "slowest, s": max(seconds),
        "most bytes spilled": max(spills),
        "met": max(seconds) < LIMIT_SECONDS,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sweep", action="store_true", help="the sweep's shapes, in place of the rows")
    parser.add_argument("rows", nargs="*", metavar="ROW", help="by default, all")
    options = parser.parse_args()
    known = {workload.id: workload for workload in (neighbours() if options.sweep else WORKLOADS)}
    if unknown := set(options.rows) - set(known):
        parser.error(f"there is no row {min(unknown)}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FUSEDLAB_CACHE"] = cache
        rows = {name: figures(known[name]) for name in options.rows or known}
    print(workbook.table(rows))
    return 0 if all(row["met"] for row in rows.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
