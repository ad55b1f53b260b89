"""Lesson 10: conv2d on the tensor cores, through WMMA."""

import torch
from torch import Tensor
from torch.nn import functional

from fusedlab.authoring import Answer, Between, Exercise, Kernels, Range, Sampled, Slip, Technique
from fusedlab.course.common import Outputs, blocks
from fusedlab.course.conv2d import tf32
from fusedlab.course.conv2d.ladder import CONV2D_LADDER
from fusedlab.course.conv2d.op import (
    BOUNDS,
    CORNERS,
    LARGEST_FILTER,
    MOST_PIXELS,
    SKIPPED_BARRIER,
    case,
    conv2d,
    gathering_slips,
    shape_of,
    sized,
)
from fusedlab.course.conv2d.wmma_launches import COLUMNS, DEPTH, ROWS, launch_wmma


def launch_gather(kernels: Kernels, x: Tensor, weight: Tensor, padding: int) -> Outputs:
    """Only the shape of `weight` matters, and `x` has one sample."""
    shape = shape_of(x, weight, padding)
    grid = (blocks(shape.pixels, COLUMNS), blocks(shape.in_channels, DEPTH) * DEPTH, shape.taps_y * shape.taps_x)
    patches = x.new_empty(grid[2], grid[1], grid[0] * COLUMNS)
    kernels.write_patches[grid, COLUMNS](x[0], patches, shape)
    return {"patches": patches}


def patches_in_whole_tiles(x: Tensor, weight: Tensor, padding: int) -> Tensor:
    """[taps, channels, pixels]."""
    patches = functional.unfold(x[0, :, None], weight.shape[2:], padding=padding).transpose(0, 1)
    return functional.pad(patches, (0, -patches.shape[2] % COLUMNS, 0, -patches.shape[1] % DEPTH))


def _taps_down_the_columns(x: Tensor, weight: Tensor, padding: int) -> Tensor:
    order = torch.arange(weight[0, 0].numel()).view_as(weight[0, 0]).T.flatten()
    return patches_in_whole_tiles(x, weight, padding)[order]


def _pixels_past_the_end(x: Tensor, weight: Tensor, padding: int) -> Tensor:
    columns = patches_in_whole_tiles(x, weight, padding).shape[2]
    return patches_in_whole_tiles(functional.pad(x, (0, 0, 0, weight.shape[2])), weight, padding)[..., :columns]


_PATCH_BOUNDS = {name: bound for name, bound in BOUNDS.items() if name not in ("batch", "out_channels")}

CONV2D_GATHER = Exercise(
    name="conv2d_gather",
    title="One element of the patch matrix",
    file="lessons/10_wmma_conv2d/1_gather.cu",
    launch=launch_gather,
    reference=patches_in_whole_tiles,
    cases=[
        case(1, (2, 1), (3, 4), taps=(3, 2), padding=1),
        case(1, (2, 1), (2, 5), taps=(2, 3), padding=3),  # some outputs read nothing but padding
        case(1, (3, 1), (6, 5), taps=(2, 2), padding=0),
        case(1, (3, 1), (13, 11), taps=(3, 4), padding=2),
    ],
    range=Range(
        lambda **sizes: sized()(**sizes, batch=1, out_channels=1),
        [
            {name: size for name, size in corner.items() if name in _PATCH_BOUNDS}
            for corner in (*CORNERS, LARGEST_FILTER, {**MOST_PIXELS, "taps_x": 1})
        ],
        **_PATCH_BOUNDS,
    ),
    hints=[
        "The output is in row `pixel / shape.out_width` and column `pixel % shape.out_width`. The tap is in row "
        "`tap / shape.taps_x` and column `tap % shape.taps_x` of the filter.",
        "Add the two rows and subtract the padding, and the same for the columns. If both are inside the image, and "
        "`pixel < shape.pixels`, the source is `source_y * shape.width + source_x`.",
        "A channel holds `shape.height * shape.width` inputs. Read one only if `source != OUTSIDE` and "
        "`channel < shape.in_channels`.",
    ],
    slips=[
        *gathering_slips(patches_in_whole_tiles),
        Slip(
            "The taps are counted down the filter's columns. `tap % shape.taps_x` is the column.",
            like=_taps_down_the_columns,
        ),
        Slip("A pixel past the last still reads the image. Test `pixel < shape.pixels`.", like=_pixels_past_the_end),
        Slip(
            "Every channel reads the first one's input: `channel` is missing from the index into `image`.",
            like=lambda x, weight, padding: patches_in_whole_tiles(x[:, :1].expand_as(x), weight, padding),
        ),
        Slip(
            "Only the zeros are wrong. Test the row and the column apart: one step off the image's side, the flat "
            "index is still inside it.",
            when=lambda mismatch: not mismatch.expected[mismatch.wrong].any(),
        ),
    ],
    tolerance=0,
)


def launch_product(kernels: Kernels, a: Tensor, b: Tensor) -> Outputs:
    (rows, terms), columns = a.shape, b.shape[1]
    if rows % ROWS or terms % DEPTH or columns % COLUMNS:
        raise ValueError(f"wmma_product needs whole tiles of {ROWS} rows, {DEPTH} terms and {COLUMNS} columns")
    c = a.new_empty(rows, columns)
    kernels.wmma_product[(columns // COLUMNS, rows // ROWS), COLUMNS](a, b, c, terms, columns)
    return {"c": c}


def _first_strip_throughout(a: Tensor, b: Tensor) -> Tensor:
    row = torch.arange(len(a))
    return tf32.rounded(a[row // ROWS * ROWS + row % 16]) @ tf32.rounded(b)


def _right_pitch_of_a_fragment(a: Tensor, b: Tensor) -> Tensor:
    misread = b.as_strided((len(b) // 8, 8, b.shape[1]), (b[:8].numel(), 16, 1)).flatten(0, 1)
    return tf32.rounded(a) @ tf32.rounded(misread)


WMMA_PRODUCT = Exercise(
    name="wmma_product",
    title="A block's tile on the tensor cores",
    file="lessons/10_wmma_conv2d/2_wmma_product.cu",
    launch=launch_product,
    reference=tf32.in_tf32(tf32.product),
    cases=[tf32.matrices(ROWS, DEPTH, COLUMNS), tf32.matrices(2 * ROWS, 2 * DEPTH, 2 * COLUMNS)],
    range=Range(
        tf32.matrices,
        [Sampled(rows=ROWS, terms=DEPTH, columns=513 * COLUMNS)],
        rows=Between(ROWS, 3 * ROWS, usual=2 * ROWS, step=ROWS),
        terms=Between(DEPTH, 5 * DEPTH, usual=3 * DEPTH, step=DEPTH),
        columns=Between(COLUMNS, 513 * COLUMNS, usual=2 * COLUMNS, step=COLUMNS),
    ),
    hints=[
        "A fragment covers 8 terms, so loop `term` over the `DEPTH` in steps of 8. Inside, loop over `across`.",
        "`rows` comes from `&left[16 * warp][term]`, with a pitch of `DEPTH`. Load it before the loop over `across`.",
        "`columns` comes from `&right[term][16 * across]`, with a pitch of `COLUMNS`. Then call "
        "`wmma::mma_sync(sums[across], rows, columns, sums[across])`.",
    ],
    slips=[
        Slip("Every warp computes the first 16 rows. This warp's start at `16 * warp`.", like=_first_strip_throughout),
        Slip(
            "Only the first 8 of a step's 16 terms count. A fragment covers 8, so a step takes two rounds.",
            like=lambda a, b: tf32.rounded(a) * (torch.arange(len(b)) % DEPTH < 8) @ tf32.rounded(b),
        ),
        Slip("The pitch of `right` is the length of its rows: `COLUMNS`, and not 16.", like=_right_pitch_of_a_fragment),
        Slip(
            "Warp 0's rows are right, and the others' are not. A warp's rows start at `16 * warp`.",
            when=lambda mismatch: not mismatch.wrong[:16].any(),
        ),
        Slip("The pitch is the length of the tile's rows: `DEPTH`, and `COLUMNS`.", kind="out-of-bounds"),
        Slip("A fragment starts at a multiple of 8 terms, and of 16 rows or columns.", kind="misaligned"),
    ],
    tolerance=tf32.TOLERANCE,
    arch="sm_80",
)


TINY = case(1, (2, 3), (3, 4), taps=(1, 2), padding=1, then=tf32.without_ties)
THREE_STEPS = case(1, (2 * DEPTH + 1, 2), (2, 3), taps=(1, 1), padding=0, then=tf32.without_ties)
MANY_TILES = case(2, (DEPTH + 1, ROWS + 3), (9, 10), taps=(2, 2), padding=2, then=tf32.without_ties)
_ONE_WHOLE_TILE = case(1, (DEPTH, ROWS), (1, COLUMNS), taps=(1, 1), padding=0, then=tf32.without_ties)
# Each tap costs the simulator a whole step, so these layers are smaller than the other exercises'.
WMMA_RANGE = Range(
    sized(tf32.without_ties),
    [*CORNERS[:-1], Sampled(MOST_PIXELS, taps_x=1), Sampled(CORNERS[-1], in_channels=70, taps_x=1)],
    **BOUNDS | {"in_channels": Between(1, 70, usual=3)} | dict.fromkeys(("taps_y", "taps_x"), Between(1, 7, usual=2)),
)


def loads_and_stores(answer: Answer) -> float:
    counters = answer.count(**_ONE_WHOLE_TILE)
    return counters.global_loads + counters.global_stores


def _first_step_throughout(tensor: Tensor) -> Tensor:
    """Rounded, and with the first DEPTH channels repeated in place of the others."""
    return tf32.rounded(tensor[:, torch.arange(tensor.shape[1]) % DEPTH])


CONV2D_WMMA = Exercise(
    name="conv2d_wmma",
    title="The WMMA conv2d",
    file="lessons/10_wmma_conv2d/3_wmma_conv2d.cu",
    launch=launch_wmma,
    reference=tf32.in_tf32(conv2d),
    cases=[TINY, THREE_STEPS, MANY_TILES],
    range=WMMA_RANGE,
    hints=[
        "Start from the main loop of `wmma_product`. Keep its two loops, its rounding and its two barriers, and change "
        "only where the values come from.",
        "Term `term` of a step is channel `first_channel + term`. So `left[row][term]` gets "
        "`weight_element(weight, shape, first_row + row, tap, first_channel + term)`.",
        "Find `source = source_of(shape, tap, pixel)` once. Then `right[term][threadIdx.x]` gets "
        "`patch_element(image, shape, first_channel + term, source)`.",
        "The store begins with `__syncthreads()`. Then, if `pixel < shape.pixels`, copy `results[row][threadIdx.x]` to "
        "`output[(first_row + row) * shape.pixels + pixel]` for each row whose channel exists.",
    ],
    slips=[
        *tf32.rounding_slips(conv2d),
        *(
            Slip(
                "A step's channels start at `first_channel`, in both tiles.", like=tf32.with_operands(conv2d, *changes)
            )
            for changes in ((_first_step_throughout, tf32.rounded), (tf32.rounded, _first_step_throughout))
        ),
        Slip(
            "Threads read what other warps wrote, three times: put a barrier after filling the tiles, after "
            "multiplying them, and before reading `results`. If the array is `y`, leave out the spare pixels, and "
            "count the channels from `first_row`.",
            kind="race",
        ),
        SKIPPED_BARRIER,
        Slip(
            "Store an output only if both its channel and its pixel exist. In the shared arrays, a thread's column "
            "is `threadIdx.x`, and not `pixel`.",
            kind="out-of-bounds",
        ),
        Slip("Fill every element of both tiles, with 0 where there is nothing to read.", kind="uninitialized"),
    ],
    techniques=[
        tf32.on_tensor_cores(_ONE_WHOLE_TILE, "Fill the two tiles, and let `multiply` do the arithmetic."),
        Technique(
            missing="the threads do not share the work",
            advice="Each element of `left`, `right` and `results` needs one thread, and each thread its share. "
            "Deal them out by `threadIdx.x`, as `wmma_product` does.",
            counted="global loads and stores, once for each warp",
            measure=loads_and_stores,
            at_most=2,
        ),
    ],
    tolerance=tf32.TOLERANCE,
    arch="sm_80",
    ladder=CONV2D_LADDER,
    rung="WMMA",
)
