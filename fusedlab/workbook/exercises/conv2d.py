"""Lesson 08: conv2d as a matrix product, and the ladder that lessons 10 to 12 climb."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fusedlab.workbook.cases import Random
from fusedlab.workbook.checker import Slip
from fusedlab.workbook.declaration import Exercise, Kernels, blocks
from fusedlab.workbook.timing.ladder import Ladder, Rung, calling

THREADS = 128
TILE, SIDE = 64, 16  # as in the tiled kernels

Pair = tuple[int, int]
Change = Callable[[Tensor], Tensor]


class Conv2dShape(ctypes.Structure):
    """The kernels' struct of the same name."""

    _fields_ = tuple(
        (name, ctypes.c_int)
        for name in (
            *("in_channels", "out_channels", "height", "width", "out_width"),
            *("taps_y", "taps_x", "padding", "terms", "pixels"),
        )
    )


def shape_of(x: Tensor, weight: Tensor, padding: int) -> Conv2dShape:
    out_channels, in_channels, taps_y, taps_x = weight.shape
    height, width = x.shape[-2:]
    out_height, out_width = height + 2 * padding - taps_y + 1, width + 2 * padding - taps_x + 1
    matrix = (in_channels * taps_y * taps_x, out_height * out_width)
    return Conv2dShape(in_channels, out_channels, height, width, out_width, taps_y, taps_x, padding, *matrix)


def empty_output(x: Tensor, shape: Conv2dShape) -> Tensor:
    return x.new_empty(len(x), shape.out_channels, shape.pixels // shape.out_width, shape.out_width)


def one_block_per_tile(
    kernel: str, tile: Pair, block: int | Pair, arrange: Change = Tensor.contiguous
) -> Callable[..., dict[str, Tensor]]:
    """The launch of a kernel whose blocks each compute `tile`: (output channels, pixels) of one sample.

    `arrange` puts the weights in the order in which the kernel reads them.
    """

    def launch(kernels: Kernels, x: Tensor, weight: Tensor, padding: int) -> dict[str, Tensor]:
        shape = shape_of(x, weight, padding)
        y = empty_output(x, shape)
        grid = (blocks(shape.pixels, tile[1]), blocks(shape.out_channels, tile[0]), len(x))
        kernels[kernel][grid, block](x, arrange(weight), y, shape)
        return {"y": y}

    return launch


def conv2d(x: Tensor, weight: Tensor, padding: int) -> Tensor:
    return functional.conv2d(x, weight, padding=padding)


def case(
    batch: int, channels: Pair, size: Pair, taps: Pair, padding: int, then: Change | None = None
) -> dict[str, Any]:
    """`channels` is (in, out). `size` and `taps` are (down, across)."""
    weight = Random(channels[1], channels[0], *taps, then=then)
    return {"x": Random(batch, channels[0], *size, then=then), "weight": weight, "padding": padding}


def gathering_slips(reference: Callable[..., Tensor]) -> list[Slip]:
    """The usual ways to read the wrong input, for any `reference(x, weight, padding)`."""

    def reading(change: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
        return lambda x, weight, padding: reference(change(x, padding), weight, 0)

    def without_first_row_and_column(x: Tensor, padding: int) -> Tensor:
        return functional.pad(functional.pad(x[..., 1:, 1:], (1, 0, 1, 0)), 4 * [padding])

    return [
        Slip(
            "Every read is shifted: subtract `padding` from both the row and the column.",
            like=reading(lambda x, padding: functional.pad(x, 2 * [0, 2 * padding])),
        ),
        Slip(
            "A tap outside the image reads the nearest input. The padding is zeros.",
            like=reading(lambda x, padding: functional.pad(x, 4 * [padding], "replicate")),
        ),
        Slip(
            "The first row and column are treated as padding. Index 0 is inside the image: test with `>= 0`.",
            like=reading(without_first_row_and_column),
        ),
        Slip(
            "A tap can fall off any of the image's four sides. Test its row and its column apart, before joining them "
            "into one index. A tile can also reach past the last channel, and past the last pixel. Then check each "
            "stride: a channel holds `height * width` inputs, and a row of the filter `taps_x` weights.",
            kind="out-of-bounds",
        ),
    ]


def prepare_module(tier: str, x: Tensor, weight: Tensor, padding: int) -> Callable[[], Tensor]:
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
        Rung("fusedlab.nn, FP32", functools.partial(prepare_module, "fp32"), "final"),
        Rung("fusedlab.nn, WMMA", functools.partial(prepare_module, "wmma"), "final", tf32=True, arch="sm_80"),
        Rung("fusedlab.nn, wgmma", functools.partial(prepare_module, "wgmma"), "final", tf32=True, arch="sm_90a"),
        Rung("cuDNN, FP32", calling(conv2d)),
        Rung("cuDNN, TF32", calling(conv2d), tf32=True),
    ],
)


def _rows_as_wide_as_the_input(x: Tensor, weight: Tensor, padding: int) -> Tensor:
    y = conv2d(x, weight, padding)
    pixel, width = torch.arange(y[0, 0].numel()), x.shape[3]
    beyond = conv2d(functional.pad(x, (0, width, 0, len(pixel))), weight, padding)
    return beyond[..., pixel // width, pixel % width].view_as(y)


INDEX_SLIPS = [
    Slip(
        "`pixel` counts outputs, so take it apart with `shape.out_width`, and not `shape.width`.",
        like=_rows_as_wide_as_the_input,
    ),
    Slip(
        "The filter is upside down and mirrored. PyTorch does not flip it: tap (0, 0) reads the top left.",
        like=lambda x, weight, padding: conv2d(x, weight.flip(2, 3), padding),
    ),
    Slip(
        "The taps are counted down the filter's columns. In memory `tap_x` changes fastest, then `tap_y`.",
        like=lambda x, weight, padding: conv2d(x, weight.reshape(weight.mT.shape).mT, padding),
    ),
]

CONV2D_DIRECT = Exercise(
    name="conv2d_direct",
    lesson="08",
    title="The direct conv2d",
    file="conv2d/direct.cu",
    launch=one_block_per_tile("conv2d_direct", (1, THREADS), THREADS),
    reference=conv2d,
    cases=[
        case(1, (2, 1), (3, 4), taps=(3, 2), padding=1),
        case(2, (2, 3), (2, 3), taps=(2, 3), padding=3),  # some outputs read nothing but padding
        case(1, (3, 2), (6, 5), taps=(1, 1), padding=0),
        case(2, (3, 2), (13, 11), taps=(3, 4), padding=2),
    ],
    hints=[
        "Three loops, over `channel`, `tap_y` and `tap_x`. The output is in row `pixel / shape.out_width` and column "
        "`pixel % shape.out_width`.",
        "A tap reads row `pixel / shape.out_width + tap_y - shape.padding`, and the column likewise. Skip it if either "
        "is outside the image.",
        "The input is `image[(channel * shape.height + source_y) * shape.width + source_x]`, and the weight is "
        "`filter[(channel * shape.taps_y + tap_y) * shape.taps_x + tap_x]`.",
    ],
    slips=[
        *INDEX_SLIPS,
        *gathering_slips(conv2d),
        Slip(
            "Every channel's filter reads the first channel's image: `channel` is missing from the index into `image`.",
            like=lambda x, weight, padding: conv2d(x[:, :1].expand_as(x), weight, padding),
        ),
    ],
    ladder=CONV2D_LADDER,
    rung="direct",
)

BARRIER_SLIPS = [
    Slip(
        "A step needs two barriers: one after filling the tiles, and one after reading them, before the next step "
        "fills them again.",
        kind="race",
    ),
    Slip("Every thread must reach every `__syncthreads()`, even one that has no output to store.", kind="barrier"),
]


def launch_tiled_product(kernels: Kernels, a: Tensor, b: Tensor) -> dict[str, Tensor]:
    (rows, terms), columns = a.shape, b.shape[1]
    c = a.new_empty(rows, columns)
    kernels.tiled_product[(blocks(columns, TILE), blocks(rows, TILE)), (SIDE, SIDE)](a, b, c, rows, terms, columns)
    return {"c": c}


TILED_PRODUCT = Exercise(
    name="tiled_product",
    lesson="08",
    title="A matrix product in tiles",
    file="conv2d/tiled_product.cu",
    launch=launch_tiled_product,
    reference=lambda a, b: a @ b,
    cases=[
        {"a": Random(rows, terms), "b": Random(terms, columns)}
        for rows, terms, columns in ((3, 5, 4), (18, 17, 33), (70, 35, 67))
    ],
    hints=[
        "`multiply` is three loops: over the `DEPTH` terms, and over `down` and `across`, each up to `OWN`.",
        "An output adds `left[row][term] * right[term][column]`. The comment gives the row and the column.",
        "Call `multiply(sums, left, right)` between two `__syncthreads()`.",
    ],
    slips=[
        *BARRIER_SLIPS,
        Slip(
            "Only the last step counts. Add to `sums` with `+=`, and do not clear it.",
            like=lambda a, b: a[:, (len(b) - 1) // 16 * 16 :] @ b[(len(b) - 1) // 16 * 16 :],
        ),
        Slip(
            "Nothing is left in `sums`. Call `multiply` in each step, and have it add with `+=`.",
            when=lambda mismatch: not mismatch.got.any(),
        ),
        Slip(
            "The first output is right, so look at where the others come from. A thread's outputs lie `SIDE` apart, "
            "from row `threadIdx.y` and column `threadIdx.x`.",
            when=lambda mismatch: not mismatch.wrong[0, 0],
        ),
        Slip("`left` is `[row][term]` and `right` is `[term][column]`, both within the tile.", kind="out-of-bounds"),
    ],
)

CONV2D_IMPLICIT_GEMM = Exercise(
    name="conv2d_implicit_gemm",
    lesson="08",
    title="Conv2d as an implicit matrix product",
    file="conv2d/implicit_gemm.cu",
    launch=one_block_per_tile("conv2d_implicit_gemm", (TILE, TILE), (SIDE, SIDE)),
    reference=conv2d,
    cases=[
        case(1, (2, 1), (3, 4), taps=(3, 2), padding=1),
        case(1, (2, 3), (2, 3), taps=(2, 3), padding=3),  # some outputs read nothing but padding
        case(1, (3, 2), (6, 5), taps=(1, 1), padding=0),
        case(2, (3, 65), (9, 8), taps=(3, 4), padding=2),
    ],
    hints=[
        "Take `term` apart as you would a flat index into `[in_channels, taps_y, taps_x]`. `tap_x` is "
        "`term % shape.taps_x`, `tap_y` is `term / shape.taps_x % shape.taps_y`, and the channel is what is left.",
        "The output is in row `pixel / shape.out_width` and column `pixel % shape.out_width`. Add the tap to each, and "
        "subtract the padding.",
        "Return 0 unless `term < shape.terms`, `pixel < shape.pixels`, and the row and the column are both inside the "
        "image. Otherwise return `image[(channel * shape.height + source_y) * shape.width + source_x]`.",
    ],
    slips=[*INDEX_SLIPS, *gathering_slips(conv2d)],
    ladder=CONV2D_LADDER,
    rung="implicit GEMM",
)
