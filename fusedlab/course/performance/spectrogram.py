"""Lesson 15: two steps of a spectrogram, made fast by what their profiles say."""

import functools
from typing import Any

import torch
from torch import Tensor

from fusedlab.authoring import (
    Answer,
    Between,
    Exercise,
    Kernels,
    Ladder,
    Medals,
    Random,
    Range,
    Rung,
    Slip,
    Technique,
    calling,
    still_poisoned,
)
from fusedlab.course.common import LONG, Outputs, blocks, kernels_of

_FOLDER = "lessons/15_reading_a_profile"
_THREADS, _VALUES = 256, 8
_TIMED = 2**25


def _launch_decibels(kernels: Kernels, z: Tensor) -> Outputs:
    y = z.new_empty(len(z))
    kernels.decibels[blocks(len(z), _THREADS * _VALUES), _THREADS](z, y, len(z))
    return {"y": y}


def _decibels(z: Tensor, floor: float = 1e-10) -> Tensor:
    return 10 * torch.log10(z.square().sum(-1) + floor)


def _values(n: int, std: float = 100) -> dict[str, Any]:
    return {"z": Random(n, 2, std=std)}


def _sectors(answer: Answer) -> float:
    counted = answer.count(**_values(_THREADS * _VALUES))
    return counted.global_load_sectors + counted.global_store_sectors


def _doubles(answer: Answer) -> float:
    return sum(count for opcode, count in answer.run(**_values(32)).opcodes.items() if ".f64" in opcode)


_COALESCED = Technique(
    missing="not coalesced yet",
    advice="In one load or store, the lanes of a warp lie far apart. Give neighbouring threads neighbouring values.",
    counted="sectors loaded and stored",
    measure=_sectors,
    at_most=1.1,
)
_UNWRITTEN = Slip(
    "Some values belong to no thread. One turn of the loop covers `THREADS` of them, so the next starts that much on.",
    when=lambda found: bool(still_poisoned(found.got).any()),
)
_CASES = [_values(5), _values(300, std=1e-5), _values(2500)]
_RANGE = Range(_values, n=Between(1, LONG, usual=3000))

DECIBELS_LADDER = Ladder(
    name="decibels",
    title=f"decibels: {_TIMED:,} complex values",
    case=_values(_TIMED),
    reference=_decibels,
    flops=6 * _TIMED,
    bytes=12 * _TIMED,
    rungs=[
        Rung(
            "a run for each thread",
            calling(functools.partial(_launch_decibels, kernels_of(f"{_FOLDER}/1_runs.cu"))),
            "step",
            lesson="15",
        ),
        Rung("PyTorch", calling(_decibels)),
    ],
)

DECIBELS_COALESCED = Exercise(
    name="decibels_coalesced",
    title="Acting on the first finding",
    file=f"{_FOLDER}/2_coalesced.cu",
    launch=_launch_decibels,
    reference=_decibels,
    cases=_CASES,
    range=_RANGE,
    hints=[
        "For one value of `k`, the block's threads should cover `THREADS` values in a row.",
        "`threadIdx.x` must not be multiplied by anything. Each `k` moves the whole block on by `THREADS`.",
    ],
    slips=[_UNWRITTEN],
    techniques=[_COALESCED],
    ladder=DECIBELS_LADDER,
    rung="coalesced",
)

DECIBELS_IN_FLOAT = Exercise(
    name="decibels_in_float",
    title="Acting on the second finding",
    file=f"{_FOLDER}/3_in_float.cu",
    launch=_launch_decibels,
    reference=_decibels,
    cases=_CASES,
    range=_RANGE,
    hints=[
        "In C++, `1e-10` and `10.0` are doubles, and a float that meets a double becomes one.",
        "Write `10.0f` and `1e-10f`, and call `log10f`.",
    ],
    slips=[
        _UNWRITTEN,
        Slip("Keep the 1e-10. It is what silence comes to.", like=lambda z: _decibels(z, floor=0)),
    ],
    techniques=[
        _COALESCED,
        Technique(
            missing="it still computes in double precision",
            advice="A constant with no `f` after it is a double, and so is all that is computed from it.",
            counted="instructions on doubles",
            measure=_doubles,
            at_most=1,
        ),
    ],
    ladder=DECIBELS_LADDER,
    rung="in float",
)


def _launch_frames(kernels: Kernels, x: Tensor, window: Tensor, hop: int) -> Outputs:
    y = x.new_empty((len(x) - len(window)) // hop + 1, len(window))
    kernels.windowed_frames(x, window, y, *y.shape, hop)
    return {"y": y}


def _frames(x: Tensor, window: Tensor, hop: int) -> Tensor:
    return x.unfold(0, len(window), hop) * window


def _signal(frames: int, width: int, hop: int) -> dict[str, Any]:
    return {"x": Random((frames - 1) * hop + width), "window": Random(width), "hop": hop}


WINDOWED_FRAMES = Exercise(
    name="windowed_frames",
    title="Windowed frames, from an empty cell",
    file=f"{_FOLDER}/4_frames.cu",
    launcher="windowed_frames",
    launch=_launch_frames,
    reference=_frames,
    cases=[_signal(3, 8, 4), _signal(5, 12, 20), _signal(7, 400, 160)],
    range=Range(
        _signal,
        [{"frames": 17_501, "width": 4, "hop": 4}],
        frames=Between(1, 200_000, usual=9),
        width=Between(4, 2048, usual=24, step=4),
        hop=Between(4, 2048, usual=16, step=4),
    ),
    hints=[
        "Number the values of `y` from 0. Value `j` is in frame `j / width`, at place `j % width`.",
        "Begin with a thread for each value, and `(frames * width + 255) / 256` blocks of 256. Then read its profile.",
        "Give each thread more to do, with no division for each value. One way is a warp for each frame, whose lanes "
        "walk along it, and several warps in a block.",
        "Another is to move four floats at once. A `float4` has `x`, `y`, `z` and `w`, and "
        "`reinterpret_cast<const float4*>(x)` is `x` as an array of them. Each stays inside one frame, since 4 divides "
        "`width` and `hop`.",
    ],
    slips=[Slip("Multiply each frame by the window.", like=lambda x, window, hop: _frames(x, window**0, hop))],
    medals=Medals(_signal(200_000, 400, 160), lean=None),
)
