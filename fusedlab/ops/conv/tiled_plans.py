"""The tiles and launches of the FP32 tier."""

import math

from torch import Tensor

from fusedlab.ops.conv.geometry import ConvShape, Layer, Sizes, WeightLayout
from fusedlab.ops.conv.plans import Convolve, Operands, WeightGradient, add_shares, cheapest_columns, count_shares, made
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import ceil_div, launcher, round_up
from fusedlab.runtime.gpu import Card

_TILE_ROWS = 128  # of library/gemm/tiled.cuh, and its threads
_WIDTHS = (64, 32)
_DEPTH = 16
_PACK_THREADS = 256
_BLOCKS_FOR_MOMENTS = 12  # for each multiprocessor. These are whole waves, whether it holds 1, 2, 3 or 4 at once


def count_parts(layer: Layer, row_tiles: int, column_tiles: int, card: Card) -> int:
    """The blocks that share a column's tiles. Each leaves its own moments, and one warp must merge a channel's."""
    most = max(1, _BLOCKS_FOR_MOMENTS * card.multiprocessors // column_tiles)
    return min(row_tiles, most) if layer.moments else row_tiles


def convolution(layer: Layer, sizes: Sizes, weights: WeightLayout, card: Card) -> Convolve:
    depth = 4 if layer.in_channels <= 4 else math.gcd(round_up(layer.in_channels, 8), _DEPTH)
    columns, shape = cheapest_columns(layer, _WIDTHS), ConvShape(sizes)
    column_tiles, file, types = layer.column_tiles(columns), "library/conv/tiled.cu", _types(layer, depth, columns)
    steps = column_tiles * layer.steps(depth, 1)
    parts = count_parts(layer, ceil_div(shape.positions, _TILE_ROWS), column_tiles, card)
    pack = launcher(file, "pack_tiled<Layer, Fp32>", steps, _PACK_THREADS, types=types)
    multiply = launcher(file, "conv_tiled<Layer, Fp32>", parts * column_tiles, _TILE_ROWS, types=types)

    def run(given: Operands) -> Tensor | None:
        before, after = made(given.before_table), made(given.after_table)
        packed = empty(given.x, [steps * depth * columns])
        partials = empty(given.x, (layer.groups * layer.out_channels, parts, 4)) if layer.moments else None
        pack(given.weight, packed, weights)
        multiply(given.x, packed, before, given.bias, after, given.residual, given.y, partials, given.batches, shape)
        return partials

    return run


def weight_gradient(layer: Layer, sizes: Sizes, card: Card) -> WeightGradient:
    columns, shape = cheapest_columns(layer, _WIDTHS), ConvShape(sizes)
    blocks = ceil_div(layer.in_channels * layer.taps, _TILE_ROWS) * layer.column_tiles(columns)
    steps = ceil_div(shape.positions, _DEPTH)
    shares = count_shares(blocks, 4 * card.multiprocessors, steps)
    name, types = "conv_tiled_weight_gradient<Layer, Fp32>", _types(layer, _DEPTH, columns)
    launch = launcher("library/conv/tiled_weight_gradient.cu", name, (blocks, shares), _TILE_ROWS, types=types)

    def run(x: Tensor, dy: Tensor, table: Tensor | None) -> tuple[Tensor, None]:
        partials = empty(x, (shares, layer.weights))
        launch(x, dy, table, partials, shape, ceil_div(steps, shares))
        return add_shares(partials), None

    return run


def _types(layer: Layer, depth: int, columns: int) -> str:
    return f"{layer.definition()}using Fp32 = TiledFp32<{depth}, {columns}>;\n"
