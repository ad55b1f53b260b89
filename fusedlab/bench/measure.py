"""Measures one workload: its error against float64 first, then its memory, then its time."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusedlab.bench import timing
from fusedlab.bench.plain import plain_twin, relative_error
from fusedlab.bench.results import BFLOAT16, COMPILED, EAGER, OURS, Row
from fusedlab.bench.share import convolution_share
from fusedlab.bench.workloads import Workload
from fusedlab.nn.fusion import fuse
from fusedlab.nn.fusion.backend import backend
from fusedlab.ops.target import tier
from fusedlab.runtime.context import record

_Forward = Callable[[Tensor], Tensor]


class _Job:
    """One contender's work on the inputs that all of them share."""

    def __init__(
        self,
        mode: str,
        module: nn.Module,
        x: Tensor,
        given: Tensor | None,
        prepare: Callable[[nn.Module], _Forward] = lambda module: module,
    ) -> None:
        """`given` is the output's gradient for a step, and the labels for a network."""
        self.mode, self.given = mode, given
        self.x = x.detach().requires_grad_(mode == "step")
        self.forward = prepare(module)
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
        module, x, given = _problem(workload)
        torch.backends.cudnn.benchmark = False  # nobody times the reference
        exact = _Job(workload.mode, plain_twin(module).double(), x.double(), given).results()
        torch.backends.cudnn.benchmark = True
        # Ours comes last, since `fuse` changes the module that the others copy.
        asides = {name: _job(name, workload, module, x, given) for name in workload.asides}
        jobs = {name: _job(name, workload, module, x, given) for name in contenders(workload)}
        with record() as log:
            errors = {name: max(map(relative_error, job.results(), exact)) for name, job in jobs.items()}
        del exact
        peaks = {name: job.peak_bytes() for name, job in jobs.items()}
        for job in asides.values():
            job()  # so that nothing compiles once the timing has begun
        share = convolution_share(module, x, backward=True) if workload.route == "backend" else None
        host = timing.host_microseconds(jobs, 10)
        if workload.wall_calls:
            times = timing.wall_microseconds(asides | jobs, repeats, workload.wall_calls)
        else:
            times = timing.median_microseconds(asides | jobs, repeats)
    kernels = sorted({launch.kernel for launch in log.launches})
    by_choice = ("choice", "backend") if workload.mode == "network" else ()  # a network may leave some layers
    unwanted = (each for each in log.fallbacks if each.op not in by_choice)
    fallbacks = sorted({f"{fallback.op}: {fallback.reason}" for fallback in unwanted})
    about = workload.id, workload.work, workload.target, workload.floor
    aside_times = {name: times.pop(name) for name in asides}
    return Row(*about, times, host, errors, peaks, kernels, fallbacks, aside_times, share)


def contenders(workload: Workload) -> list[str]:
    return [EAGER, COMPILED, OURS] if workload.compiled_peer else [EAGER, OURS]


def compile_only(workload: Workload, name: str) -> None:
    """Leaves one contender's kernels in their disk caches."""
    torch.compiler.reset()
    with switches(workload):
        _job(name, workload, *_problem(workload))()


def _problem(workload: Workload) -> tuple[nn.Module, Tensor, Tensor | None]:
    """The module, its input, and what a `_Job` is given."""
    module, x = workload.module("cuda"), workload.input("cuda")
    if workload.mode in ("eval", "train"):
        return module, x, None
    # On no device, because cuDNN would keep the algorithm that it chose for this call, untuned, for the timed ones.
    shape = plain_twin(module).to("meta")(x.to("meta")).shape
    given = torch.randn(shape, device="cuda").contiguous(memory_format=workload.layout)
    return module, x, given.argmax(1) if workload.mode == "network" else given


def _job(name: str, workload: Workload, module: nn.Module, x: Tensor, given: Tensor | None) -> _Job:
    if name == OURS:
        return _our_job(workload, module, x, given)
    twin = plain_twin(module)
    if name == EAGER:
        return _Job(workload.mode, twin, x, given)
    if name != COMPILED and x.dim() == 4:
        twin, x = twin.to(memory_format=torch.channels_last), _channels_last(x)  # type: ignore[call-overload]
        given = _channels_last(given) if given is not None and given.dim() == 4 else given
    return _Job(workload.mode, twin, x, given, _under_autocast if name == BFLOAT16 else _compiled)


def _our_job(workload: Workload, module: nn.Module, x: Tensor, given: Tensor | None) -> _Job:
    if workload.route == "backend":
        return _Job(workload.mode, module, x, given, lambda module: _compiled(module, backend))
    return _Job(workload.mode, fuse(module) if workload.route == "fuse" else module, x, given)


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


def _compiled(module: nn.Module, compiler: str | Callable[..., Any] = "inductor") -> _Forward:
    # It tunes its kernels afresh: a choice that was stored while other processes shared the GPU may be a poor one.
    return torch.compile(module, backend=compiler, dynamic=False, options={"autotune_local_cache": False})


def _under_autocast(module: nn.Module) -> _Forward:
    forward: _Forward = torch.autocast("cuda", torch.bfloat16)(_compiled(module))
    return lambda x: forward(x).float()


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
