"""The rows of the benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import torch
from torch import nn

from fusedlab.bench.networks import SpliceNet
from fusedlab.nn import BatchNorm1d, Conv2d, DilatedResidualBlock, LinearScaleBatchNorm


@dataclass(frozen=True)
class Workload:
    id: str
    work: str
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]
    # "eval" and "train" are a forward pass, "step" adds the backward pass, and "network" a loss and an optimiser too.
    mode: Literal["eval", "train", "step", "network"]
    target: float  # the best peer's time over ours, on an H200
    floor: float | None = None  # microseconds on an H200: the work over the card's measured copy or matmul rate
    tf32: bool = True
    tier: str | None = None
    channels_last: bool = False
    wall_calls: int = 0  # if Python may set the pace: time this many calls at once by the wall clock, not by events
    compiled_peer: bool = True

    @property
    def layout(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def module(self, device: str) -> nn.Module:
        made: nn.Module = self.make().to(device, memory_format=self.layout)  # type: ignore[call-overload]
        return made.train(self.mode != "eval")

    def input(self, device: str) -> torch.Tensor:
        return torch.randn(self.shape, device=device).contiguous(memory_format=self.layout)


def _block(
    id: str, shape: tuple[int, int, int], taps: int, dilation: int, target: float, floor: float | None
) -> Workload:
    work = f"residual block, {'×'.join(map(str, shape))}, k={taps}, d={dilation}, eval"
    return Workload(id, work, partial(DilatedResidualBlock, shape[1], taps, dilation), shape, "eval", target, floor)


def _linear(id: str, batch: int, inputs: int, outputs: int, target: float, floor: float) -> Workload:
    work = f"Linear → scale → BatchNorm, {batch}×{inputs} → {outputs}, training"
    make = partial(LinearScaleBatchNorm, inputs, outputs, (outputs,))
    return Workload(id, work, make, (batch, inputs), "train", target, floor)


def _norm(id: str, shape: tuple[int, ...], target: float, floor: float) -> Workload:
    work = f"BatchNorm1d, {'×'.join(map(str, shape))}, training"
    return Workload(id, work, partial(BatchNorm1d, shape[1]), shape, "train", target, floor)


def _conv(
    id: str, shape: tuple[int, ...], what: str, make: Callable[[], nn.Module], target: float, floor: float
) -> Workload:
    return Workload(id, f"conv2d, {'×'.join(map(str, shape))} → {what}", make, shape, "eval", target, floor)


_B1 = _block("B1-eval", (16, 256, 8192), 3, 128, 2.7, 123)
_B2 = _block("B2-eval", (32, 32, 15000), 11, 4, 3.0, 30)
_B3 = _block("B3-eval", (4, 64, 256), 3, 8, 2.5, None)
_C1 = _conv("C1", (8, 64, 512, 256), "128, 5×7", partial(Conv2d, 64, 128, (5, 7), bias=False), 1.8, 1386)
_C2 = _conv("C2", (128, 128, 28, 28), "128, 3×3", partial(Conv2d, 128, 128, 3, padding=1, bias=False), 1.4, 70)
_C3 = _conv("C3", (16, 256, 65, 65), "256, 3×3, d=12", partial(Conv2d, 256, 256, 3, padding=12, dilation=12), 1.5, 190)
_L1 = _linear("L1", 1024, 8192, 8192, 1.0, 327)
_L1_SPLIT = partial(LinearScaleBatchNorm, 8192, 8192, (8192,), precision="tf32x3")
_T1 = "a SpliceAI-shaped network after `fuse`, 12×4×15000: a training step with Adam, wall time"

WORKLOADS = (
    _B1,
    replace(_B1, id="B1-train", work="B1, training forward", mode="train", target=2.4, floor=155),
    replace(_B1, id="B1-step", work="B1, forward and backward", mode="step", target=2.0, floor=530),
    _B2,
    replace(_B2, id="B2-train", work="B2, training forward", mode="train", target=2.7, floor=45),
    replace(_B3, work=f"{_B3.work}: wall time, against eager", wall_calls=100, compiled_peer=False),
    _C1,
    replace(_C1, id="C1-wmma", work="C1, held to the WMMA tier", tier="wmma", target=0.6, floor=2400),
    replace(_C1, id="C1-step", work="C1, forward and backward", mode="step", target=1.7, floor=4160),
    _C2,
    replace(_C2, id="C2-nhwc", work="C2, channels_last", channels_last=True, target=1.0),
    _C3,
    replace(_L1, work=f"{_L1.work} (cuBLAS does the product)"),
    replace(
        _L1,
        id="L1-fp32",
        work='L1 with TF32 off; ours with "tf32x3"',
        make=_L1_SPLIT,
        tf32=False,
        target=2.0,
        floor=981,
    ),
    _linear("L2", 65536, 256, 1024, 1.3, 165),
    _norm("N1", (16, 256, 8192), 1.2, 97),
    _norm("N2", (65536, 1024), 1.0, 194),
    Workload("T1", _T1, SpliceNet, (12, 4, 15000), "network", 1.8, wall_calls=2),
)
