"""Fills the compilers' disk caches for many workloads at once. One after another, a run is mostly compiling."""

import contextlib
import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

import torch

from fusedlab.bench.measure import compile_only, contenders
from fusedlab.bench.results import EAGER
from fusedlab.bench.workloads import Workload

_BYTES_PER_WORKER = 8 << 30  # of the GPU's: a few tensors of the sweep's largest shape, and cuDNN's workspace


def workers() -> int:
    """How many processes this machine has room for."""
    free_bytes, _ = torch.cuda.mem_get_info()
    return min(free_bytes // _BYTES_PER_WORKER, os.cpu_count() or 1)


def compilations(workloads: Sequence[Workload]) -> list[tuple[Workload, str]]:
    """Each contender that compiles anything. Networks come first, as they take longest."""
    ordered = sorted(workloads, key=lambda each: each.mode != "network")
    return [(each, name) for each in ordered for name in (*contenders(each), *each.asides) if name != EAGER]


def compile_all(wanted: Sequence[tuple[Workload, str]], processes: int) -> Iterator[None]:
    """Runs each in one of several processes, and yields as they finish. They share the GPU, so no time is kept."""
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(_run_once, *zip(*wanted, strict=True))


def _run_once(workload: Workload, name: str) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # or each process starts another for every core
    with contextlib.suppress(RuntimeError):  # the measurement meets it again, and reports it
        compile_only(workload, name)
    torch.cuda.empty_cache()
