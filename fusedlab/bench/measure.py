"""Measures one workload: its error against float64 first, then its memory, then its time."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusedlab.bench import timing
from fusedlab.bench.plain import plain_twin, relative_error
from fusedlab.bench.results import COMPILED, EAGER, OURS, Row
from fusedlab.bench.workloads import Workload
from fusedlab.nn.fusion import fuse
from fusedlab.ops.target import tier
from fusedlab.runtime.context import record


class _Job:
    """One contender's work on the inputs that all of them share."""

    def __init__(self, mode: str, module: nn.Module, x: Tensor, given: Tensor | None, compiled: bool = False) -> None:
        """`given` is the output's gradient for a step, and the labels for a network."""
        self.mode, self.given = mode, given
        self.x = x.detach().requires_grad_(mode == "step")
        self.forward: Callable[[Tensor], Tensor] = _compiled(module) if compiled else module
        self.parameters = list(module.parameters())
        self.optimizer = torch.optim.Adam(self.parameters, lr=1e-4, fused=True) if mode == "network" else None

    def __call__(self) -> Sequence[Tensor]:
        if self.given is None:
            with torch.no_grad():
                return [self.forward(self.x)]
        y = self.forward(self.x)
        if self.optimizer is None:
            return [y, *torch.autograd.grad(y, [self.x, *self.parameters], self.given.to(y.dtype))]
        self.optimizer.zero_grad()
        functional.cross_entropy(y, self.given).backward()
        self.optimizer.step()
        return [y, *(parameter.grad for parameter in self.parameters if parameter.grad is not None)]

    def results(self) -> list[Tensor]:
        """With the parameters' gradients as one vector, since BatchNorm cancels some of them to pure noise."""
        found = [tensor.detach() for tensor in self()]
        apart = 2 if self.mode == "step" else 1
        return found[:apart] + ([torch.cat([tensor.flatten() for tensor in found[apart:]])] if found[apart:] else [])

    def peak_bytes(self) -> int:
        """The most that is allocated during a call, its inputs included and the other contenders' tensors not."""
        if self.optimizer:
            self.optimizer.zero_grad()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        self()
        inputs = sum(tensor.nbytes for tensor in (self.x, self.given, *self.parameters) if tensor is not None)
        return torch.cuda.max_memory_allocated() - before + inputs


def measure(workload: Workload, repeats: int) -> Row:
    torch.manual_seed(0)
    torch.compiler.reset()
    with switches(workload):
        exact, jobs = _prepare(workload)
        with record() as log:
            errors = {name: max(map(relative_error, job.results(), exact)) for name, job in jobs.items()}
        del exact
        peaks = {name: job.peak_bytes() for name, job in jobs.items()}
        host = timing.host_microseconds(jobs, 10)
        if workload.wall_calls:
            times = timing.wall_microseconds(jobs, repeats, workload.wall_calls)
        else:
            times = timing.median_microseconds(jobs, repeats)
    kernels = sorted({launch.kernel for launch in log.launches})
    fallbacks = sorted({f"{fallback.op}: {fallback.reason}" for fallback in log.fallbacks})
    about = workload.id, workload.work, workload.target, workload.floor
    return Row(*about, times, host, errors, peaks, kernels, fallbacks)


def compile_only(workload: Workload) -> None:
    """Leaves the kernels of a forward pass, ours and `torch.compile`'s, in their disk caches."""
    torch.compiler.reset()
    with switches(workload):
        module, x = workload.module("cuda"), workload.input("cuda")
        _Job(workload.mode, plain_twin(module), x, None, compiled=True)()
        _Job(workload.mode, module, x, None)()


def _compiled(module: nn.Module) -> Callable[[Tensor], Tensor]:
    # It tunes its kernels afresh: a choice that was stored while other processes shared the GPU may be a poor one.
    return torch.compile(module, dynamic=False, options={"autotune_local_cache": False})


def _prepare(workload: Workload) -> tuple[list[Tensor], dict[str, _Job]]:
    """The results in float64, and the contenders."""
    module, x, given = workload.module("cuda"), workload.input("cuda"), None
    if workload.mode in ("step", "network"):
        given = torch.randn_like(plain_twin(module)(x))
        given = given.argmax(1) if workload.mode == "network" else given

    torch.backends.cudnn.benchmark = False  # nobody times the reference
    exact = _Job(workload.mode, plain_twin(module).double(), x.double(), given).results()
    torch.backends.cudnn.benchmark = True

    jobs = {EAGER: _Job(workload.mode, plain_twin(module), x, given)}
    if workload.compiled_peer:
        jobs[COMPILED] = _Job(workload.mode, plain_twin(module), x, given, compiled=True)
    jobs[OURS] = _Job(workload.mode, fuse(module) if workload.mode == "network" else module, x, given)
    return exact, jobs


@contextlib.contextmanager
def switches(workload: Workload) -> Iterator[None]:
    # The old switches, which set the new ones too: parts of `torch.compile` still read them, and raise after the new.
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = cudnn.allow_tf32, matmul.allow_tf32, cudnn.benchmark
    cudnn.allow_tf32 = matmul.allow_tf32 = workload.tf32
    try:
        with tier(workload.tier) if workload.tier else contextlib.nullcontext():
            yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32, cudnn.benchmark = before
