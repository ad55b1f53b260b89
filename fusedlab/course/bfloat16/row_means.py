"""The mean of each row of a bfloat16 tensor: with FP32 sums, with wide loads, and with 64-bit offsets."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fusedlab.authoring import (
    Between,
    Exercise,
    Kernels,
    Ladder,
    Random,
    Range,
    Rung,
    Sampled,
    Slip,
    Technique,
    calling,
    repeated,
)
from fusedlab.course.bfloat16.common import (
    DISTINCT_ROWS,
    MAY_OVERFLOW,
    MIXES_TYPES,
    ONE_ROUNDING,
    ROUNDS_TOO_OFTEN,
    WRAPS,
    values,
)
from fusedlab.course.common import Outputs, blocks, kernels_of

_FOLDER = "lessons/20_bfloat16_and_large_tensors"
_BLOCK = (32, 8)  # a warp for each of 8 rows
_ROWS, _LENGTH = 1536, 65_536


def _launch(name: str, kernels: Kernels, x: Tensor, rows: int | None = None) -> Outputs:
    """With `rows`, those of `x` repeat until there are so many."""
    length = x.shape[1]
    y = x.new_empty(rows or len(x))
    given = x if len(y) == len(x) else repeated(x, len(y) * length)
    kernels[name][blocks(len(y), _BLOCK[1]), _BLOCK](given, y, len(y), length)
    return {"y": y}


def _launching(name: str) -> Callable[..., Outputs]:
    return functools.partial(_launch, name)


def _means(x: Tensor) -> Tensor:
    return x.mean(1)


def _in_fp32(x: Tensor) -> Outputs:
    return _launch("row_means_fp32", kernels_of(f"{_FOLDER}/0_fp32.cu"), x)


def _ladder(name: str, kind: str, x: Random, size: int, steps: Sequence[Rung], **more: Any) -> Ladder:
    return Ladder(
        name=name,
        title=f"Row means in {kind}: {_ROWS:,} rows of {_LENGTH:,}",
        case={"x": x},
        reference=_means,
        flops=x.numel(),
        bytes=size * x.numel(),
        rungs=[*steps, Rung("PyTorch", calling(_means))],
        **more,
    )


_FP32_STEP = Rung("a float a lane", calling(_in_fp32), "step", lesson="20")
_FP32_LADDER = _ladder("row_means_fp32", "FP32", Random(_ROWS, _LENGTH, mean=1), 4, [_FP32_STEP])
ROW_MEANS_LADDER = _ladder("row_means", "bfloat16", values(_ROWS, _LENGTH), 2, [], other_sizes=[_FP32_LADDER])

_SLIPS = [
    Slip("This is the sum. Divide it by `length` before you round it.", like=lambda x: x.sum(1)),
    ROUNDS_TOO_OFTEN,
    MIXES_TYPES,
]


def _case(rows: int, length: int) -> dict[str, Any]:
    return {"x": values(rows, length)}


def _cancelling_case() -> dict[str, Any]:
    """Large values that cancel over a row. A partial sum that is rounded beside them loses the small ones' digits."""

    def with_large_values(drawn: Tensor) -> Tensor:
        x = drawn.bfloat16()
        x[:, 0], x[:, -1] = 32, -32
        return x

    return {"x": Random(16, 16, mean=1, then=with_large_values)}


def _range(step: int) -> Range:
    lengths = Between(step, _LENGTH, usual=304, step=step)
    return Range(_case, [{"rows": 2, "length": _LENGTH}], rows=Between(1, 300, usual=20), length=lengths)


ROW_MEANS = Exercise(
    name="row_means",
    title="bfloat16 in memory, and FP32 sums",
    file=f"{_FOLDER}/1_fp32_sums.cu",
    launch=_launching("row_means"),
    reference=_means,
    cases=[_case(3, 5), _case(9, 70), _cancelling_case()],
    range=_range(step=1),
    tolerance=ONE_ROUNDING,
    hints=[
        "Start from the last four lines of `row_means_fp32`. `sum` stays a `float`.",
        "Convert each value as you add it, with `__bfloat162float`, and the mean as you store it, with "
        "`__float2bfloat16`.",
    ],
    slips=[*_SLIPS, Slip("Only lane 0 has the whole sum, so only it may store.", kind="race")],
    ladder=ROW_MEANS_LADDER,
    rung="a value a lane",
)

ROW_MEANS_WIDE = Exercise(
    name="row_means_wide",
    title="Eight bfloat16 values in one load",
    file=f"{_FOLDER}/2_wide.cu",
    launch=_launching("row_means_wide"),
    reference=_means,
    cases=[_case(3, 8), _case(2, 328), _cancelling_case()],
    range=_range(step=8),
    tolerance=ONE_ROUNDING,
    hints=[
        "Cast `values` to `const uint4*`. The row then has `length / 8` elements, and lane `threadIdx.x` takes every "
        "32nd.",
        "Copy an element into a variable, `const uint4 loaded = ...`, and cast `&loaded` to `const __nv_bfloat162*`.",
        "For each of the four pairs, `__bfloat1622float2` gives a `float2`. Add its `.x` and `.y` to your sum.",
    ],
    slips=[
        ROUNDS_TOO_OFTEN,
        MIXES_TYPES,
        Slip("An index into a `uint4*` counts eight values, so a row is `length / 8` long.", kind="out-of-bounds"),
    ],
    techniques=[
        Technique(
            missing="its loads are not 16 bytes wide yet",
            advice="Copy a whole `uint4` into a variable first, and take the pairs from that. A pointer to pairs in "
            "global memory loads them one by one, and so does a struct that holds them.",
            counted="load instructions",
            measure=lambda answer: answer.count(**_case(1, 2048)).global_loads,
            at_most=1.5,
        )
    ],
    ladder=ROW_MEANS_LADDER,
    rung="eight values a lane",
)


def _repeating_means(x: Tensor, rows: int) -> Tensor:
    return x.mean(1).repeat(blocks(rows, len(x)))[:rows]


def _large_case(rows: int, length: int) -> dict[str, Any]:
    """Each row has a level of its own, or all their means would round to the same."""
    levels = torch.arange(min(rows, DISTINCT_ROWS))[:, None]
    x = Random(len(levels), length, then=lambda drawn: (drawn + levels.to(drawn.device)).bfloat16())
    return {"x": x, "rows": rows}


_MOST_ROWS = 1_000_000

ROW_MEANS_LARGE = Exercise(
    name="row_means_large",
    title="A 64-bit offset",
    file=f"{_FOLDER}/3_large.cu",
    launch=_launching("row_means_large"),
    reference=_repeating_means,
    cases=[_large_case(3, 8), _large_case(20, 16)],
    range=Range(
        _large_case,
        [Sampled(rows=_MOST_ROWS, length=2560), Sampled(rows=_MOST_ROWS, length=5120)],  # past 2^31, and past 2^32
        rows=Between(1, _MOST_ROWS, usual=20),
        length=Between(8, 5120, usual=64, step=8),
    ),
    tolerance=ONE_ROUNDING,
    hints=[
        "The offset is still `row * length`. What matters is how wide the numbers are when they are multiplied.",
        "`static_cast<long long>(row) * length` converts `length` too, and multiplies in 64 bits.",
    ],
    slips=[
        Slip(WRAPS, when=lambda found: len(found.got) == _MOST_ROWS),
        Slip(MAY_OVERFLOW, kind="out-of-bounds"),
    ],
)
