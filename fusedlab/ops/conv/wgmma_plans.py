"""The launches of the Hopper convolution."""

from collections.abc import Callable

from torch import Tensor

from fusedlab.ops.batchnorm.launches import RunningStats, empty_table
from fusedlab.ops.conv import tiles
from fusedlab.ops.conv.geometry import ConvShape, Layer, Sizes, WeightLayout
from fusedlab.ops.conv.plans import Convolve, Operands, Table, made
from fusedlab.ops.library import dense
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import Launch, ceil_div, launcher
from fusedlab.runtime.gpu import Card

_PIPELINE_THREADS = 3 * 128  # a producer warpgroup and two consumers
_FEWEST_BUSY = 0.9  # of the blocks, once each keeps to its own columns for their moments. Else a second pass is cheaper


def convolution(layer: Layer, sizes: Sizes, weights: WeightLayout, card: Card, split: bool) -> Convolve:
    shape = ConvShape(sizes, layer.x)
    tile = tiles.forward_tile(layer, shape.positions, card.multiprocessors, split)
    row_tiles, column_tiles = ceil_div(shape.positions, tile.positions), layer.column_tiles(tile.columns)
    blocks = min(card.multiprocessors, row_tiles * column_tiles)
    parts = blocks // column_tiles
    if layer.moments and parts * column_tiles < _FEWEST_BUSY * blocks:
        return convolution(layer._replace(moments=False), sizes, weights, card, split)
    pack = packing(layer, tile, weights)
    grid = parts * column_tiles if layer.moments else blocks
    multiply = pipelined("library/conv/wgmma.cu", "conv_wgmma", grid, layer, tile)

    def run(given: Operands) -> Tensor | None:
        if given.after_table is None:
            (packed, before), after = pack(given.weight, given.before_table), None
        else:
            before, (packed, after) = made(given.before_table), pack(given.weight, given.after_table)
        partials = empty(given.x, (layer.groups * layer.out_channels, parts, 4)) if layer.moments else None
        multiply(given.x, packed, before, given.bias, after, given.residual, given.y, partials, given.batches, shape)
        return partials

    return run


def pipelined(file: str, name: str, grid: int | tuple[int, int], layer: Layer, tile: tiles.Tile) -> Launch:
    """A kernel built on library/gemm/pipeline.cuh, which is a template over a `Layer` and a `Tile`."""
    return launcher(file, f"{name}<Layer, Tile>", grid, _PIPELINE_THREADS, tile.shared_bytes, types=tile.types(layer))


def packing(
    layer: Layer, tile: tiles.Tile, weights: WeightLayout
) -> Callable[[Tensor, Table], tuple[Tensor, Tensor | None]]:
    """From the weight and a table to what a kernel takes: the packed operand, and the table."""
    plain = layer._replace(bias=False, adds_input=False, moments=False, before="", after="")  # one kernel serves all
    file, types = "library/conv/wgmma_pack.cu", tile.types(plain)
    slices = layer.column_tiles(tile.columns) * layer.steps(tile.channels, 1) * tile.channels // 8

    def run(weight: Tensor, table: Table) -> tuple[Tensor, Tensor | None]:
        packed = empty(weight, [slices * 8 * (1 + tile.split) * tile.columns])
        if not isinstance(table, RunningStats):
            launcher(file, "pack_wgmma<Layer, Tile>", slices, tile.columns, types=types)(weight, packed, weights)
            return packed, table
        mean, variance, gain, shift, eps = table
        filled, blocks = empty_table(weight, len(mean)), slices + ceil_div(len(mean), tile.columns)
        pack = launcher(file, "pack_with_running_stats<Layer, Tile>", blocks, tile.columns, types=types)
        pack(weight, packed, mean, variance, dense(gain), dense(shift), filled, len(mean), float(eps), weights)
        return packed, filled

    return run
