"""The rows of the benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import torch
from torch import nn

from fusedlab.bench import networks
from fusedlab.bench.results import BFLOAT16, CHANNELS_LAST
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
    # How our kernels get in: `make` gives modules of ours, or plain ones for `fuse` or the `torch.compile` backend.
    route: Literal["modules", "fuse", "backend"] = "modules"
    asides: tuple[str, ...] = ()  # other ways to run PyTorch that are timed too. They are no peers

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


def _step(
    id: str, shape: tuple[int, ...], outputs: int, taps: int, stride: int, target: float, floor: float
) -> Workload:
    what = f"{outputs}, {taps}×{taps}" + f", stride {stride}" * (stride > 1) + ", forward and backward"
    make = partial(Conv2d, shape[1], outputs, taps, stride, taps // 2, bias=False)
    return replace(_conv(id, shape, what, make, target, floor), mode="step")


def _fused(
    id: str, what: str, make: Callable[[], nn.Module], shape: tuple[int, ...], target: float, floor: float
) -> Workload:
    work = f"{what} after `fuse`, {'×'.join(map(str, shape))}, eval"
    asides = (CHANNELS_LAST,) if len(shape) == 4 else ()
    return Workload(id, work, make, shape, "eval", target, floor, route="fuse", asides=asides)


def _network(id: str, what: str, make: Callable[[], nn.Module], shape: tuple[int, ...], target: float) -> Workload:
    work = f"{what} on the backend, {'×'.join(map(str, shape))}: a training step with Adam, wall time"
    return Workload(id, work, make, shape, "network", target, wall_calls=2, route="backend", asides=(BFLOAT16,))


def _conv_gelu() -> nn.Module:
    return nn.Sequential(nn.Conv2d(64, 128, 3, padding=1), nn.GELU())


def _conv_norm_relu() -> nn.Module:
    return nn.Sequential(nn.Conv1d(128, 128, 7, padding=12, dilation=4), nn.BatchNorm1d(128), nn.ReLU())


def _norm_leaky_conv() -> nn.Module:
    return nn.Sequential(nn.BatchNorm1d(32), nn.LeakyReLU(0.1), nn.Conv1d(32, 32, 11, padding=20, dilation=4))


_B1 = _block("B1-eval", (16, 256, 8192), 3, 128, 2.7, 123)
_B2 = _block("B2-eval", (32, 32, 15000), 11, 4, 3.0, 30)
_B3 = _block("B3-eval", (4, 64, 256), 3, 8, 2.5, None)
_C1 = _conv("C1", (8, 64, 512, 256), "128, 5×7", partial(Conv2d, 64, 128, (5, 7), bias=False), 1.8, 1386)
_C2 = _conv("C2", (128, 128, 28, 28), "128, 3×3", partial(Conv2d, 128, 128, 3, padding=1, bias=False), 1.4, 70)
_C3 = _conv("C3", (16, 256, 65, 65), "256, 3×3, d=12", partial(Conv2d, 256, 256, 3, padding=12, dilation=12), 1.5, 190)
_L1 = _linear("L1", 1024, 8192, 8192, 1.0, 327)
_L1_SPLIT = partial(LinearScaleBatchNorm, 8192, 8192, (8192,), precision="tf32x3")
_T1 = "a SpliceAI-shaped network after `fuse`, 12×4×15000: a training step with Adam, wall time"
_T2 = "a dilated ECG network after `fuse`, 64×12×5000: a training step with Adam, wall time"
_E2 = _fused("E2-eval", "ResNet's basic block", partial(networks.BasicBlock, 128, 128), (128, 128, 28, 28), 1.3, 141)
_E3 = _fused("E3-eval", "conv1d (k=7, d=4) → BatchNorm → ReLU", _conv_norm_relu, (64, 128, 2500), 1.9, 87)
_E4 = _fused("E4-train", "BatchNorm → LeakyReLU → conv1d (k=11, d=4)", _norm_leaky_conv, (32, 32, 15000), 2.5, 45)
# The WMMA tier's targets stand for 190 and 130 TFLOP/s, and its floors are at the rate of `mma.sync`.
_W2 = _step("W2", (128, 256, 14, 14), 256, 3, 1, 0.64, 276)
_K4 = "depthwise conv2d, 8×64×512×512, 3×3, forward and backward"
_DEPTHWISE = partial(Conv2d, 64, 64, 3, padding=1, groups=64, bias=False)
_NEVER_SLOWER = 0.97

WORKLOADS = (
    _B1,
    replace(_B1, id="B1-train", work="B1, training forward", mode="train", target=2.4, floor=155),
    replace(_B1, id="B1-step", work="B1, forward and backward", mode="step", target=2.0, floor=530),
    _B2,
    replace(_B2, id="B2-train", work="B2, training forward", mode="train", target=2.7, floor=45),
    replace(_B3, work=f"{_B3.work}: wall time, against eager", wall_calls=100, compiled_peer=False),
    _C1,
    replace(_C1, id="C1-wmma", work="C1, held to the WMMA tier", tier="wmma", target=0.9, floor=1809),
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
    _fused("E1", "conv2d (64 → 128, 3×3) → GELU", _conv_gelu, (64, 64, 128, 128), 1.5, 368),
    _E2,
    replace(_E2, id="E2-step", work="E2, forward and backward", mode="step", floor=423),
    _E3,
    replace(_E3, id="E3-step", work="E3, forward and backward", mode="step", target=1.4, floor=262),
    replace(_E4, work=_E4.work.replace("eval", "training forward"), mode="train"),
    replace(_W2, work=f"{_W2.work}, held to the WMMA tier", tier="wmma"),
    _step("K1", (128, 3, 224, 224), 64, 7, 2, 1.0, 353),
    _step("K2", (128, 128, 56, 56), 128, 3, 2, 1.3, 211),
    _step("K3", (128, 512, 7, 7), 512, 3, 1, 1.0, 211),
    Workload("K4", _K4, _DEPTHWISE, (8, 64, 512, 512), "step", 2.5, 776),
    _step("K5", (8, 64, 1024, 1024), 128, 1, 1, 1.0, 4657),
    Workload("T1", _T1, networks.SpliceNet, (12, 4, 15000), "network", 1.8, wall_calls=2, route="fuse"),
    Workload("T2", _T2, networks.DilatedEcgNet, (64, 12, 5000), "network", 1.5, wall_calls=2, route="fuse"),
    _network("T3", "ResNet-18", networks.ResNet, (256, 3, 224, 224), 1.0),
)

# Without dropout, whose masks would differ between the contenders and the reference.
NETWORKS = (
    _network("M1", "OpenSpliceAI's shape", networks.OpenSpliceNet, (18, 4, 15000), _NEVER_SLOWER),
    _network("M2", "an ECG ResNet", partial(networks.EcgResNet, dropout=0.0), (128, 12, 4096), _NEVER_SLOWER),
    _network("M3", "Enformer's tower", networks.EnformerTower, (2, 4, 32768), _NEVER_SLOWER),
    _network("M4", "ECAPA-TDNN", networks.EcapaTdnn, (256, 80, 300), _NEVER_SLOWER),
    _network("M5", "a U-Net", networks.UNet, (16, 3, 256, 256), _NEVER_SLOWER),
    _network(
        "M6", "ResNet-50", partial(networks.ResNet, networks.Bottleneck, (3, 4, 6, 3)), (64, 3, 224, 224), _NEVER_SLOWER
    ),
)
