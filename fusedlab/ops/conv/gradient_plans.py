"""The tile and the launches of the Hopper weight gradient."""

import functools

from torch import Tensor

from fusedlab.ops.batchnorm.launches import row_sums
from fusedlab.ops.conv.geometry import ConvShape, Layer, Sizes
from fusedlab.ops.conv.plans import WeightGradient, add_shares, cheapest_columns, count_shares
from fusedlab.ops.conv.tiles import MOST_SUMS, ROWS_PER_SLAB, WGMMA_WIDTHS, Tile, shared_taps, window_floats
from fusedlab.ops.conv.wgmma_plans import pipelined
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import ceil_div, launcher, round_up
from fusedlab.runtime.gpu import Card

_PACK_THREADS = 256
_PACKED_PER_BLOCK = 2048  # positions
_MOST_PARTS = 256


def weight_gradient(layer: Layer, sizes: Sizes, card: Card) -> WeightGradient:
    tile, shape = gradient_tile(layer), ConvShape(sizes, layer.x)
    file, types = "library/conv/wgmma_weight_gradient.cu", tile.types(layer)
    column_tiles, depth = layer.column_tiles(tile.columns), round_up(shape.positions, tile.positions)
    part_size = round_up(max(_PACKED_PER_BLOCK, ceil_div(depth, _MOST_PARTS)), 8)
    parts = ceil_div(depth, part_size)
    pack_grid = column_tiles * tile.columns // 8, parts
    pack = launcher(file, "pack_output_gradient<Layer, Tile>", pack_grid, _PACK_THREADS, types=types)
    blocks = column_tiles * layer.steps(tile.channels, tile.taps)
    shares = count_shares(blocks, card.multiprocessors, depth // tile.positions)
    launch = pipelined(file, "conv_wgmma_weight_gradient", (blocks, shares), layer, tile)

    def run(x: Tensor, dy: Tensor, table: Tensor | None) -> tuple[Tensor, Tensor | None]:
        packed, partials = empty(x, [column_tiles * depth * tile.columns]), empty(x, (shares, layer.weights))
        bias_partials = empty(x, (layer.groups * layer.out_channels, parts))
        pack(dy, packed, bias_partials, shape, depth, part_size)
        launch(x, packed, table, partials, shape, depth)
        return add_shares(partials), row_sums(bias_partials) if layer.bias else None

    return run


@functools.cache
def gradient_tile(layer: Layer) -> Tile:
    """The tile that wastes the fewest rows and stages the fewest bytes."""
    columns = cheapest_columns(layer, WGMMA_WIDTHS)

    def candidate(slabs: int, positions: int, taps: int) -> Tile:
        tiles = ceil_div(layer.in_channels, slabs * ROWS_PER_SLAB // taps // 8 * 8)
        channels = round_up(ceil_div(layer.in_channels, tiles), 8)
        floats = positions * columns + window_floats(layer, channels, taps, positions, run=1)
        return Tile(columns, slabs, 4 * slabs, channels, taps, positions, round_up(4 * floats, 128))

    def cycles_per_position(tile: Tile) -> float:
        multiplying = tile.slabs * max(columns, 64) / 8  # narrower products wait on their left operand
        staging = tile.stage_bytes / tile.positions / 128
        return layer.steps(tile.channels, tile.taps) * (multiplying + staging)

    candidates = [
        candidate(slabs, positions, taps)
        for slabs in range(1, min(3, 2 * MOST_SUMS // columns) + 1)
        for positions in (128, 64, 32)
        for taps in shared_taps(layer, positions)
        if 8 * taps <= slabs * ROWS_PER_SLAB
    ]
    return min((tile for tile in candidates if tile.stages >= 4), key=cycles_per_position)
