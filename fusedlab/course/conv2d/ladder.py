"""The ladder of conv2d, which lessons 08 to 12 climb."""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor

from fusedlab.authoring import Ladder, Rung, calling
from fusedlab.course.conv2d.op import case, conv2d
from fusedlab.course.conv2d.other_layers import ONE_IMAGE_LADDER, PITCHES_LADDER, STEM_LADDER


def _prepare_module(tier: str, x: Tensor, weight: Tensor, padding: int) -> Callable[[], Tensor]:
    import fusedlab.nn

    out_channels, in_channels, taps_y, taps_x = weight.shape
    taps = (taps_y, taps_x)
    module = fusedlab.nn.Conv2d(in_channels, out_channels, taps, padding=padding, bias=False, device=x.device)
    module.load_state_dict({"weight": weight})

    def call() -> Any:
        with fusedlab.tier(tier):
            return module(x)

    return call


CONV2D_LADDER = Ladder(
    name="conv2d",
    title="conv2d: batch 2, 64 → 128 channels, 512 × 256 pixels, 5 × 7 taps",
    case=case(2, (64, 128), (512, 256), taps=(5, 7), padding=0),
    reference=conv2d,
    flops=2 * 2 * 128 * 508 * 250 * 64 * 5 * 7,
    bytes=4 * (2 * 64 * 512 * 256 + 128 * 64 * 5 * 7 + 2 * 128 * 508 * 250),
    rungs=[
        Rung("fusedlab.nn, FP32", functools.partial(_prepare_module, "fp32"), "final"),
        Rung("fusedlab.nn, WMMA", functools.partial(_prepare_module, "wmma"), "final", tf32=True, arch="sm_80"),
        Rung("fusedlab.nn, wgmma", functools.partial(_prepare_module, "wgmma"), "final", tf32=True, arch="sm_90a"),
        Rung("cuDNN, FP32", calling(conv2d)),
        Rung("cuDNN, TF32", calling(conv2d), tf32=True),
    ],
    other_sizes=[STEM_LADDER, PITCHES_LADDER, ONE_IMAGE_LADDER],
)
