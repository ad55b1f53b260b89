"""Seeded shapes around the benchmark's rows, to find the cliffs between them. Tune on another seed."""

import math
import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torch import nn

from fusedlab.bench.results import CLIFF, LESS_EXACT, OURS, Row
from fusedlab.bench.workloads import Workload
from fusedlab.nn import BatchNorm1d, Conv1d, Conv2d, DilatedResidualBlock

AGAIN = "-x3"  # ends the id of a row that is measured again

_COUNT = 100
_CHANNELS = (32, 48, 64, 96, 128, 200, 256)
_MOST_VALUES = 2**26  # in a tensor, so that a step in float64 fits beside the contenders
_CHANNELS_LAST_SHARE = 0.25
_TF32_ROUNDING = 2**-11

_Drawn = tuple[Workload, int]  # with the values in its largest tensor


def neighbours(seed: int = 1) -> list[Workload]:
    """Each shape twice: a forward pass, and then a step, which includes the input's gradient."""
    draw = random.Random(seed)
    kinds = (_block, _dilated, _strided, _stem, _depthwise, _block, _pointwise, _small_image, _conv1d, _norm)
    found: list[Workload] = []
    while len(found) < _COUNT:
        workload, values = kinds[len(found) % len(kinds)](draw)
        if values <= _MOST_VALUES:
            found.append(replace(workload, id=f"S{len(found) + 1:03}"))
    return [half for each in found for half in (each, _as_step(each))]


def at_equal_accuracy(workload: Workload, row: Row) -> Workload | None:
    """The workload with our kernels at FP32's accuracy, if TF32's rounding is all that made `row` void.

    Where TF32 is allowed, cuDNN's tuning may still choose an FP32 kernel, and not the same one in every run.
    """
    has_products = any(kernel.startswith("conv") for kernel in row.kernels)
    if not (row.objection == LESS_EXACT and has_products and row.errors[OURS] < _TF32_ROUNDING):
        return None
    make: Callable[..., nn.Module] = workload.make
    about = f'{workload.work}; ours with "tf32x3"'
    return replace(workload, id=workload.id + AGAIN, work=about, make=partial(make, precision="tf32x3"))


def _as_step(forward: Workload) -> Workload:
    return replace(forward, id=f"{forward.id}-step", work=f"{forward.work.removesuffix(', eval')}, step", mode="step")


def _batch(draw: random.Random, usual: int) -> int:
    return draw.choice((1, usual // 2, usual, usual, usual, 4 * usual))


def _near(draw: random.Random, size: int) -> int:
    """Within a third of `size`, and as often odd as a multiple of 4."""
    near = draw.randint(2 * size // 3, 4 * size // 3)
    return draw.choice((near | 1, near // 4 * 4))


def _sized(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def _block(draw: random.Random) -> _Drawn:
    batch, length, taps = draw.choice(((16, 8192, (3, 5)), (32, 15000, (7, 11, 21))))
    shape = (_batch(draw, batch), draw.choice((3, *_CHANNELS)), _near(draw, length))
    kernel, dilation, training = draw.choice(taps), draw.choice((1, 2, 4, 10, 25, 64, 256)), draw.random() < 0.5
    work = f"residual block, {_sized(shape)}, k={kernel}, d={dilation}" + ", eval" * (not training)
    make = partial(DilatedResidualBlock, shape[1], kernel, dilation)
    return Workload("", work, make, shape, "train" if training else "eval", CLIFF), math.prod(shape)


def _norm(draw: random.Random) -> _Drawn:
    sequences = (_batch(draw, 16), draw.choice((3, *_CHANNELS)), _near(draw, 8192))
    shape = draw.choice((sequences, (_near(draw, 65536), _near(draw, 512))))
    work = f"BatchNorm1d, {_sized(shape)}"
    return Workload("", work, partial(BatchNorm1d, shape[1]), shape, "train", CLIFF), math.prod(shape)


def _conv(
    draw: random.Random,
    kind: str,
    shape: tuple[int, ...],
    outputs: int,
    taps: int,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> _Drawn:
    rank = len(shape) - 2
    last = rank == 2 and draw.random() < _CHANNELS_LAST_SHARE
    work = f"{kind}, {_sized(shape)} → {outputs}, k={taps}, stride {stride}, d={dilation}" + ", channels_last" * last
    make = partial(Conv2d if rank == 2 else Conv1d, shape[1], outputs, taps, stride, dilation * (taps // 2), dilation)
    workload = Workload("", work, partial(make, groups=groups), shape, "eval", CLIFF, channels_last=last)
    return workload, math.prod(shape) * max(shape[1], outputs // stride**rank) // shape[1]


def _images(draw: random.Random, batch: int, channels: int, size: int) -> tuple[int, ...]:
    return _batch(draw, batch), channels, _near(draw, size), _near(draw, size)


def _dilated(draw: random.Random) -> _Drawn:
    batch, size, taps, dilations = draw.choice(((8, 256, 5, (1,)), (128, 28, 3, (1, 2)), (16, 65, 3, (6, 12, 18))))
    shape = _images(draw, batch, draw.choice(_CHANNELS), size)
    return _conv(draw, "conv2d", shape, draw.choice(_CHANNELS), taps, dilation=draw.choice(dilations))


def _strided(draw: random.Random) -> _Drawn:
    shape = _images(draw, 64, draw.choice(_CHANNELS), draw.choice((28, 56, 112)))
    taps, stride = draw.choice(((3, 2), (3, 2), (5, 2), (3, 3), (5, 3), (5, 4), (7, 4)))
    return _conv(draw, "strided conv2d", shape, draw.choice(_CHANNELS), taps, stride)


def _stem(draw: random.Random) -> _Drawn:
    taps, stride = draw.choice(((3, 1), (3, 2), (5, 2), (7, 2), (7, 4), (11, 4)))
    return _conv(draw, "stem", _images(draw, 64, draw.choice((1, 3, 3)), 224), draw.choice((32, 64, 96)), taps, stride)


def _depthwise(draw: random.Random) -> _Drawn:
    channels, (batch, size) = draw.choice(_CHANNELS), draw.choice(((8, 256), (64, 56), (128, 14)))
    taps, stride = draw.choice((3, 3, 5, 7)), draw.choice((1, 1, 2))
    return _conv(draw, "depthwise", _images(draw, batch, channels, size), channels, taps, stride, groups=channels)


def _pointwise(draw: random.Random) -> _Drawn:
    batch, size = draw.choice(((8, 256), (64, 56), (128, 14)))
    inputs, outputs = (draw.choice((*_CHANNELS, 512)) for _ in range(2))
    return _conv(draw, "1×1", _images(draw, batch, inputs, size), outputs, 1, draw.choice((1, 1, 1, 2)))


def _small_image(draw: random.Random) -> _Drawn:
    inputs, outputs = (draw.choice((200, 256, 384, 512)) for _ in range(2))
    return _conv(draw, "small images", _images(draw, 128, inputs, draw.choice((7, 12))), outputs, 3)


def _conv1d(draw: random.Random) -> _Drawn:
    shape = (_batch(draw, 64), draw.choice((12, *_CHANNELS)), _near(draw, 2500))
    return _conv(draw, "conv1d", shape, draw.choice(_CHANNELS), draw.choice((5, 7, 15)), draw.choice((1, 2, 3, 4)))
