"""More layers for lesson 11, each chosen so that one of its techniques meets the wait that it removes."""

import functools
import re
from dataclasses import replace

from fusedlab.authoring import Kernels, Ladder, Rung, calling
from fusedlab.course.conv2d.op import case, conv2d
from fusedlab.course.conv2d.wmma_launches import launch_async
from fusedlab.paths import KERNELS


def _layer(name: str, batch: int, channels: tuple[int, int], side: int, taps: int, *exercises: str) -> Ladder:
    """Square, and padded to keep its size."""
    pixels, weights = batch * side**2, channels[0] * channels[1] * taps**2
    return Ladder(
        name=name,
        title=f"conv2d: batch {batch}, {channels[0]} → {channels[1]} channels, {side} × {side} pixels, "
        f"{taps} × {taps} taps",
        case=case(batch, channels, (side, side), (taps, taps), padding=taps // 2),
        reference=conv2d,
        flops=2 * pixels * weights,
        bytes=4 * (pixels * sum(channels) + weights),
        rungs=[Rung("cuDNN, TF32", calling(conv2d), tf32=True)],
        exercises=exercises,
    )


@functools.cache
def _without_pitches() -> Kernels:
    source = (KERNELS / "lessons/11_feeding_the_tensor_cores/3_double_buffered.cu").read_text(encoding="utf-8")
    return Kernels(re.sub(r"(_PITCH = \w+) \+ \d", r"\1", source))


_UNPADDED = Rung(
    "double-buffered, with conflicts",
    calling(lambda **layer: launch_async(_without_pitches(), **layer)),
    "step",
    arch="sm_80",
    lesson="11",
)

# Little to fetch for each multiply.
STEM_LADDER = _layer("conv2d_stem", 16, (3, 64), 224, 7, "conv2d_wmma", "conv2d_pitched")
PITCHES_LADDER = replace(
    STEM_LADDER, name="conv2d_pitches", rungs=[_UNPADDED, *STEM_LADDER.rungs], exercises=["conv2d_double_buffered"]
)
# Each block has an SM to itself.
ONE_IMAGE_LADDER = _layer("conv2d_one_image", 1, (1024, 1024), 7, 1, "conv2d_pitched", "conv2d_double_buffered")
