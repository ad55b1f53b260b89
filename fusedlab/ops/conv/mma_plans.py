"""The launches of the `mma.sync` kernels, which are the "wmma" tier."""

import functools
import math

from torch import Tensor

from fusedlab.ops.conv import mma_tiles
from fusedlab.ops.conv.geometry import Axis, ConvShape, Layer, Sizes, WeightLayout
from fusedlab.ops.conv.mma_tiles import GradientTile, Tile
from fusedlab.ops.conv.plans import Convolve, Operands, WeightGradient, add_shares
from fusedlab.ops.conv.tiled_plans import count_parts
from fusedlab.ops.conv.wgmma_plans import packed_with_tables, packing
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import PLANS, Launch, ceil_div, constants, launcher
from fusedlab.runtime.gpu import Card

_ONE_TAP = Axis(taps=1, stride=1, dilation=1, padding=0)


def convolution(layer: Layer, sizes: Sizes, weights: WeightLayout, card: Card, split: bool) -> Convolve:
    layer, shape = layer._replace(adds_input=False), ConvShape(sizes.seen_by(layer), layer.x)
    tile = mma_tiles.forward_tile(layer, shape.positions, card.multiprocessors, split)
    column_tiles, pack = layer.column_tiles(tile.columns), packing(layer, tile, weights)
    parts = count_parts(layer, ceil_div(shape.positions, tile.positions), column_tiles, card)

    def run(given: Operands) -> Tensor | None:
        packed, before, after = packed_with_tables(pack, given)
        partials = empty(given.x, (layer.groups * layer.out_channels, parts, 4)) if layer.moments else None
        width = _copy_width(given.x, layer, tile.taps, shape.width, shape)
        multiply = _launcher("mma", parts * column_tiles, layer, tile, copy_width=width)
        multiply(given.x, packed, before, given.bias, after, given.residual, given.y, partials, given.batches, shape)
        return partials

    return run


def weight_gradient(layer: Layer, sizes: Sizes, card: Card, split: bool) -> WeightGradient:
    layer, shape = layer._replace(bias=False), ConvShape(sizes.seen_by(layer), layer.x)
    tile, outputs = mma_tiles.gradient_tile(layer, split), layer._replace(x=_ONE_TAP, in_channels=layer.out_channels)
    shares = mma_tiles.count_shares(layer, tile, shape.positions, card.multiprocessors)
    side_by_side = math.gcd(layer.in_channels, 8)

    def run(x: Tensor, dy: Tensor, table: Tensor | None) -> tuple[Tensor, None]:
        partials = empty(x, (shares, layer.weights))
        width = _copy_width(x, layer, tile.taps, shape.width, shape)
        dy_width = _copy_width(dy, outputs, 1, shape.out_width, shape)
        widths = {"copy_width": width, "dy_copy_width": dy_width, "side_by_side": side_by_side}
        multiply = _launcher("mma_weight_gradient", (tile.blocks(layer), shares), layer, tile, **widths)
        multiply(x, dy, table, partials, shape)
        return add_shares(partials, layer.taps, side_by_side), None

    return run


def _copy_width(x: Tensor, layer: Layer, taps: int, row_length: int, shape: ConvShape) -> int:
    """The most floats at which each copy into a window is aligned, and lies wholly inside `x` or wholly outside."""
    widest = math.gcd(4, x.data_ptr() // x.element_size())
    if layer.channels_last:
        return math.gcd(widest, layer.in_channels)
    slides, same_skew = layer.x.stride == 1 or taps > 1, taps == layer.x.taps or taps * layer.x.dilation % 4 == 0
    return math.gcd(widest, row_length, shape.row_pitch.value * layer.x.stride) if slides and same_skew else 1


@functools.lru_cache(PLANS)
def _launcher(name: str, grid: int | tuple[int, int], layer: Layer, tile: Tile | GradientTile, **widths: int) -> Launch:
    """`widths` are in floats, and depend on the tensors' alignment, so each set of them is a kernel of its own."""
    ring = {"stages": mma_tiles.stages(tile), "blocks": mma_tiles.resident(tile)}
    types = layer.definition() + constants("Tile", tile.constants() | ring | widths)
    shape = grid, tile.threads, ring["stages"] * tile.stage_bytes
    return launcher(f"library/conv/{name}.cu", f"conv_{name}<Layer, Tile>", *shape, types=types)
