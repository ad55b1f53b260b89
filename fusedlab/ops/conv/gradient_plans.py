"""The launches of the Hopper weight gradient."""

import math
from collections.abc import Callable

from torch import Tensor

from fusedlab.ops.batchnorm.launches import row_sums
from fusedlab.ops.conv import gradient_tiles
from fusedlab.ops.conv.geometry import ConvShape, Layer, Sizes
from fusedlab.ops.conv.gradient_tiles import GradientTile, Operands
from fusedlab.ops.conv.plans import WeightGradient, add_shares
from fusedlab.ops.layout import aligned
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import WARP, ceil_div, constants, launcher, round_up
from fusedlab.runtime.gpu import Card

_PIPELINE_THREADS = 3 * 128
_PACK_THREADS = 256
_PACKED_PER_BLOCK = 512  # positions
_MOST_PARTS = 256


def weight_gradient(layer: Layer, sizes: Sizes, card: Card, split: bool) -> WeightGradient:
    sizes = sizes.seen_by(layer)
    shape = ConvShape(sizes, layer.x)
    seen, tile, shares = gradient_tiles.choose(layer, _operands(layer, sizes, shape), card, split)
    seen = seen._replace(bias=layer.bias and tile.sums_dy)
    depth, out_channels = round_up(shape.positions, tile.positions), layer.groups * layer.out_channels
    file, name = "library/conv/wgmma_weight_gradient.cu", "conv_wgmma_weight_gradient<Layer, Tile>"
    grid = tile.count(layer), shares
    multiply = launcher(file, name, grid, _PIPELINE_THREADS, tile.shared_bytes, types=tile.types(seen))
    pack = _packing(layer, tile, shape, depth) if tile.packed else None

    def run(x: Tensor, dy: Tensor, table: Tensor | None) -> tuple[Tensor, Tensor | None]:
        x = aligned(x) if seen.channels_last == layer.channels_last else _channels_last(x)
        dy, bias_partials = pack(dy) if pack else (aligned(dy), empty(x, (out_channels, 2 * shares)))
        partials = empty(x, (shares, layer.weights))
        multiply(x, dy, table, partials, bias_partials, shape, depth)
        dweight = add_shares(partials, layer.taps, tile.abreast)
        return dweight, row_sums(bias_partials) if seen.bias else None

    return run


def _operands(layer: Layer, sizes: Sizes, shape: ConvShape) -> Operands:
    of_x = layer.in_channels if layer.channels_last else sizes.width
    of_dy = layer.out_channels if layer.channels_last else sizes.out_height * sizes.out_width
    return Operands(shape.positions, of_x % 4 == 0, of_dy % 4 == 0 and shape.row_pitch.value == sizes.out_width)


def _channels_last(x: Tensor) -> Tensor:
    """Rows of any width can then be copied in vectors, which pays if many tiles read them."""
    (batch, channels), pixels = x.shape[:2], math.prod(x.shape[2:])
    moved, squares = empty(x, (batch, pixels, channels)), ceil_div(pixels, WARP) * ceil_div(channels, WARP)
    launch = launcher("library/gemm/transpose.cu", "transpose_and_add", batch * squares, (WARP, 4))
    launch(x, None, moved, pixels, channels)
    return moved


def _packing(
    layer: Layer, tile: GradientTile, shape: ConvShape, depth: int
) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    """From dy to the right operand, and the partial sums of the bias's gradient."""
    columns = layer.column_tiles(tile.columns) * tile.columns
    part_size = round_up(max(_PACKED_PER_BLOCK, ceil_div(depth, _MOST_PARTS)), 8)
    parts = ceil_div(depth, part_size)
    file, name = "library/conv/wgmma_pack_gradient.cu", "pack_output_gradient<Layer, Tile>"
    of_tile = {"columns": tile.columns, "split": tile.split}
    types = layer._replace(bias=False, before="").definition() + constants("Tile", of_tile)
    launch = launcher(file, name, (columns // 8, parts), _PACK_THREADS, types=types)

    def run(dy: Tensor) -> tuple[Tensor, Tensor]:
        packed = empty(dy, [columns * depth * (1 + tile.split)])
        bias_partials = empty(dy, (layer.groups * layer.out_channels, parts))
        launch(dy, packed, bias_partials, shape, depth, part_size)
        return packed, bias_partials

    return run
