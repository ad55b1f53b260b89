"""Lesson 01: the naive dilated conv1d, and the ladder that later lessons climb."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fusedlab.workbook.cases import Random
from fusedlab.workbook.checker import Slip
from fusedlab.workbook.declaration import Exercise, Kernels, blocks
from fusedlab.workbook.exercises.elementwise import WHOLE_NUMBERS, one_output_each
from fusedlab.workbook.timing.ladder import Ladder, Rung, calling

THREADS = 128


class Conv1dShape(ctypes.Structure):
    """The kernels' struct of the same name."""

    _fields_ = tuple(
        (name, ctypes.c_int)
        for name in ("in_channels", "out_channels", "length", "out_length", "taps", "dilation", "padding")
    )


def shape_of(x: Tensor, weight: Tensor, dilation: int, padding: int) -> Conv1dShape:
    out_channels, in_channels, taps = weight.shape
    out_length = x.shape[-1] + 2 * padding - dilation * (taps - 1)
    return Conv1dShape(in_channels, out_channels, x.shape[-1], out_length, taps, dilation, padding)


def one_thread_per_output(kernel: str) -> Callable[..., dict[str, Tensor]]:
    """The launch of any kernel with `conv1d_naive`'s parameters and grid."""

    def launch(kernels: Kernels, x: Tensor, weight: Tensor, dilation: int, padding: int) -> dict[str, Tensor]:
        shape = shape_of(x, weight, dilation, padding)
        y = x.new_empty(len(x), shape.out_channels, shape.out_length)
        grid = (blocks(shape.out_length, THREADS), shape.out_channels, len(x))
        kernels[kernel][grid, THREADS](x, weight, y, shape)
        return {"y": y}

    return launch


def conv1d(x: Tensor, weight: Tensor, dilation: int, padding: int) -> Tensor:
    """Takes a lone signal and filter too."""
    if x.dim() == 1:
        return conv1d(x[None, None], weight[None, None], dilation, padding)[0, 0]
    return functional.conv1d(x, weight, dilation=dilation, padding=padding)


def case(batch: int, channels: tuple[int, int], length: int, taps: int, dilation: int, padding: int) -> dict[str, Any]:
    """`channels` is (in, out)."""
    weight = Random(channels[1], channels[0], taps)
    return {"x": Random(batch, channels[0], length), "weight": weight, "dilation": dilation, "padding": padding}


def _flipped(x: Tensor, weight: Tensor, dilation: int, padding: int) -> Tensor:
    return conv1d(x, weight.flip(-1), dilation, padding)


def _reading(source: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    """A conv1d that reads `x[source(index, length)]` where it should read `x[index]`, or the padding."""

    def slipped(x: Tensor, weight: Tensor, dilation: int, padding: int) -> Tensor:
        length = x.shape[-1]
        index = source(torch.arange(-padding, length + padding), length)
        padded = x[..., index.clamp(0, length - 1)] * ((index >= 0) & (index < length))
        return conv1d(padded, weight, dilation, 0)

    return slipped


def _undilated(x: Tensor, weight: Tensor, dilation: int, padding: int) -> Tensor:
    return conv1d(x, weight, 1, padding)[..., : conv1d(x, weight, dilation, padding).shape[-1]]


def _unshifted(x: Tensor, weight: Tensor, dilation: int, padding: int) -> Tensor:
    return conv1d(functional.pad(x, (0, 2 * padding)), weight, dilation, 0)


SLIPS = [
    Slip("The taps are in reverse order. PyTorch does not flip the filter: tap 0 reads furthest left.", like=_flipped),
    Slip("The taps read neighbouring inputs. They should be `dilation` apart.", like=_undilated),
    Slip("The output is shifted: subtract `padding` from the index that each tap reads.", like=_unshifted),
    Slip(
        "A tap outside the signal reads the nearest input. The padding is zeros, so it should add nothing.",
        like=_reading(lambda index, length: index.clamp(0, length - 1)),
    ),
    Slip(
        "The first input is treated as padding. Index 0 is inside the signal: test with `>= 0`.",
        like=_reading(lambda index, length: index.where(index != 0, -1)),
    ),
    Slip(
        "The last input is treated as padding. Every index below `length` is inside the signal.",
        like=_reading(lambda index, length: index.where(index != length - 1, -1)),
    ),
    WHOLE_NUMBERS,
    Slip(
        "In `x`, a tap may fall off either end of the signal, so test its index before reading. In `weight`, a filter "
        "is `taps` long. In `y`, a row is `out_length` long, and spare threads must return.",
        kind="out-of-bounds",
    ),
]


def launch_one_channel(kernels: Kernels, x: Tensor, weight: Tensor, dilation: int, padding: int) -> dict[str, Tensor]:
    y = x.new_empty(len(x) + 2 * padding - dilation * (len(weight) - 1))
    launch = kernels.conv1d_one_channel[blocks(len(y), THREADS), THREADS]
    launch(x, weight, y, len(x), len(y), len(weight), dilation, padding)
    return {"y": y}


CONV1D_ONE_CHANNEL = Exercise(
    name="conv1d_one_channel",
    lesson="01",
    title="A dilated conv1d of one signal",
    file="conv1d/one_channel.cu",
    launch=launch_one_channel,
    reference=conv1d,
    cases=[
        {"x": Random(length), "weight": Random(taps), "dilation": dilation, "padding": padding}
        for length, taps, dilation, padding in (
            (5, 3, 2, 2),
            (6, 3, 9, 9),  # a dilation beyond the length
            (9, 2, 3, 0),
            (11, 1, 1, 2),
            (150, 4, 5, 3),
            (300, 7, 16, 60),
        )
    ],
    hints=[
        "Return if there is no output at `position`. Then add up the taps in a `float`, and store it once at the end.",
        "Tap `tap` reads index `position + tap * dilation - padding`. Keep that in an `int`, as it can be negative.",
        "Add `x[source] * weight[tap]` only if `source >= 0 && source < length`. Python's `0 <= source < length` "
        "compiles in C, and means something else.",
    ],
    slips=SLIPS,
    techniques=[one_output_each(x=Random(THREADS), weight=Random(1), dilation=1, padding=0)],
)


def prepare_module(x: Tensor, weight: Tensor, dilation: int, padding: int) -> Callable[[], Tensor]:
    from fusedlab.nn import Conv1d

    out_channels, in_channels, taps = weight.shape
    module = Conv1d(in_channels, out_channels, taps, dilation=dilation, padding=padding, bias=False, device=x.device)
    module.load_state_dict({"weight": weight})
    return lambda: module(x)


CONV1D_LADDER = Ladder(
    name="conv1d",
    title="conv1d: batch 16, 256 → 256 channels, length 8192, 3 taps, dilation 128",
    case=case(16, (256, 256), 8192, taps=3, dilation=128, padding=128),
    reference=conv1d,
    flops=2 * 16 * 256 * 8192 * 256 * 3,
    bytes=4 * (2 * 16 * 256 * 8192 + 256 * 256 * 3),
    rungs=[
        Rung("fusedlab.nn, FP32", prepare_module, "final"),
        Rung("fusedlab.nn, TF32", prepare_module, "final", tf32=True),
        Rung("cuDNN, FP32", calling(conv1d)),
        Rung("cuDNN, TF32", calling(conv1d), tf32=True),
    ],
)

CONV1D_NAIVE = Exercise(
    name="conv1d_naive",
    lesson="01",
    title="The naive dilated conv1d",
    file="conv1d/naive.cu",
    launch=one_thread_per_output("conv1d_naive"),
    reference=conv1d,
    cases=[
        case(1, (2, 1), 5, taps=3, dilation=2, padding=2),
        case(2, (2, 3), 4, taps=3, dilation=9, padding=9),  # a dilation beyond the length
        case(2, (3, 2), 9, taps=2, dilation=3, padding=0),
        case(3, (2, 5), 150, taps=4, dilation=5, padding=3),
        case(2, (7, 3), 130, taps=5, dilation=16, padding=40),
    ],
    hints=[
        "Wrap the loop over taps from the last exercise in a loop over `shape.in_channels`. One `sum` serves both.",
        "Row (a, b) of an array of shape [A, B, C] starts at `(a * B + b) * C`. The row of `x` is (sample, channel), "
        "and the row of `weight` is (out_channel, channel).",
        "Test `source` against `shape.length` before adding the row's start, or the padding reads the next row. The "
        "row of `y` is (sample, out_channel), and is `shape.out_length` long.",
    ],
    slips=[
        *SLIPS,
        Slip(
            "Only the last input channel counts. Set `sum` to 0 once, before the loop over channels.",
            like=lambda x, weight, **sizes: conv1d(x[:, -1:], weight[:, -1:], **sizes),
        ),
        Slip(
            "Only the first input channel counts. Every output adds up all of them.",
            like=lambda x, weight, **sizes: conv1d(x[:, :1], weight[:, :1], **sizes),
        ),
        Slip(
            "Every sample reads the first sample's input: `sample` is missing from the index into `x`.",
            like=lambda x, weight, **sizes: conv1d(x[:1].expand_as(x), weight, **sizes),
        ),
        Slip(
            "Every output channel uses the first one's filters: `out_channel` is missing from the index into `weight`.",
            like=lambda x, weight, **sizes: conv1d(x, weight[:1].expand_as(weight), **sizes),
        ),
        Slip(
            "`weight` is read as [in_channels, out_channels, taps]. The output channel comes first.",
            like=lambda x, weight, **sizes: conv1d(
                x, weight.view(weight.transpose(0, 1).shape).transpose(0, 1), **sizes
            ),
        ),
        Slip("Two threads store to one output. Its index needs `sample`, `out_channel` and `position`.", kind="race"),
    ],
    techniques=[one_output_each(**case(1, (1, 1), THREADS, taps=1, dilation=1, padding=0))],
    ladder=CONV1D_LADDER,
    rung="naive",
)
