"""The launches of the Hopper convolution."""

from collections.abc import Callable

from torch import Tensor

from fusedlab.ops.batchnorm.launches import RunningStats, empty_table
from fusedlab.ops.chain import cpp_type
from fusedlab.ops.conv import tiles
from fusedlab.ops.conv.geometry import ConvShape, Layer, Sizes, WeightLayout
from fusedlab.ops.conv.plans import Convolve, Operands, Table, made
from fusedlab.ops.library import dense
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import Divisor, Launch, ceil_div, constants, launcher, round_up
from fusedlab.runtime.gpu import Card

Pack = Callable[[Tensor, Table], tuple[Tensor, Tensor | None]]

_THREADS = 256
_PIPELINE_THREADS = 3 * 128  # a producer warpgroup and two consumers
_NARROW = 48  # output channels: so few products cannot hide the masks' arithmetic
_FEWEST_BUSY = 0.9  # of the blocks, once each keeps to its own columns for their moments. Else a second pass is cheaper


def convolution(layer: Layer, sizes: Sizes, weights: WeightLayout, card: Card, split: bool) -> Convolve:
    narrow = layer.is_stem or layer.out_channels <= _NARROW
    shape = ConvShape(sizes, layer.x, zeros=narrow and not layer.before)
    tile = tiles.forward_tile(layer, shape.positions, card.multiprocessors, split)
    if tile.shares > 1:
        return _shared_depth(layer, sizes, shape, weights, tile)
    if tile.edit_lag:
        layer = layer._replace(adds_input=False)
    row_tiles, column_tiles = ceil_div(shape.positions, tile.positions), layer.column_tiles(tile.columns)
    blocks = min(card.multiprocessors, row_tiles * column_tiles)
    parts = blocks // column_tiles
    if layer.moments and parts * column_tiles < _FEWEST_BUSY * blocks:
        return convolution(layer._replace(moments=False), sizes, weights, card, split)
    pack = packing(layer, tile, weights)
    grid = parts * column_tiles if layer.moments else blocks
    multiply = pipelined("library/conv/wgmma.cu", "conv_wgmma", grid, layer, tile)

    def run(given: Operands) -> Tensor | None:
        packed, before, after = packed_with_tables(pack, given)
        partials = empty(given.x, (layer.groups * layer.out_channels, parts, 4)) if layer.moments else None
        multiply(given.x, packed, before, given.bias, after, given.residual, given.y, partials, given.batches, shape, 0)
        return partials

    return run


def _shared_depth(layer: Layer, sizes: Sizes, shape: ConvShape, weights: WeightLayout, tile: tiles.Tile) -> Convolve:
    """A block takes one share of one tile's depth, and another launch adds the shares up and runs the epilogue."""
    pack = packing(layer, tile, weights)
    grid = ceil_div(shape.positions, tile.positions) * layer.column_tiles(tile.columns), tile.shares
    raw = layer._replace(bias=False, adds_input=False, moments=False, after="")
    multiply = pipelined("library/conv/wgmma.cu", "conv_wgmma", grid, raw, tile)
    inner = Divisor(1 if layer.channels_last else sizes.out_height * sizes.out_width)
    channels, links = Divisor(layer.groups * layer.out_channels), f"using Links = {cpp_type(layer.after)};"

    def run(given: Operands) -> None:
        (packed, before, after), outputs = packed_with_tables(pack, given), given.y.numel()
        sums, blocks = empty(given.x, (tile.shares, outputs)), ceil_div(outputs, _THREADS)
        multiply(given.x, packed, before, None, None, None, sums, None, None, shape, outputs)
        finish = launcher("library/conv/finish_shares.cu", "finish_shares<Links>", blocks, _THREADS, types=links)
        finish(sums, given.bias, after, given.residual, given.y, outputs, tile.shares, inner, channels)

    return run


def packed_with_tables(pack: Pack, given: Operands) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The launch that packs can make one of the two tables. Few layers have both."""
    if given.after_table is None:
        return *pack(given.weight, given.before_table), None
    packed, after = pack(given.weight, given.after_table)
    return packed, made(given.before_table), after


def pipelined(file: str, name: str, grid: int | tuple[int, int], layer: Layer, tile: tiles.Tile) -> Launch:
    """A kernel built on library/gemm/pipeline.cuh, which is a template over a `Layer` and a `Tile`."""
    return launcher(file, f"{name}<Layer, Tile>", grid, _PIPELINE_THREADS, tile.shared_bytes, types=tile.types(layer))


def packing(layer: Layer, tile: tiles.Tile, weights: WeightLayout) -> Pack:
    """From the weight and a table to what a kernel takes: the packed operand, and the table."""
    plain = layer._replace(bias=False, adds_input=False, moments=False, before="", after="")  # one kernel serves all
    of_tile = {"columns": tile.columns, "channels": tile.channels, "taps": tile.taps, "split": tile.split}
    file, types = "library/conv/wgmma_pack.cu", plain.definition() + constants("Tile", of_tile)
    depth = layer.steps(tile.channels, tile.taps) * round_up(tile.channels * tile.taps, 8)
    floats = layer.column_tiles(tile.columns) * tile.columns * depth
    blocks = ceil_div(floats, 4 * _THREADS)

    def run(weight: Tensor, table: Table) -> tuple[Tensor, Tensor | None]:
        packed = empty(weight, [floats * (1 + tile.split)])
        if not isinstance(table, RunningStats):
            launcher(file, "pack_wgmma<Layer, Tile>", blocks, _THREADS, types=types)(weight, packed, weights)
            return packed, table
        mean, variance, gain, shift, eps = table
        filled, grid = empty_table(weight, len(mean)), blocks + ceil_div(len(mean), _THREADS)
        pack = launcher(file, "pack_with_running_stats<Layer, Tile>", grid, _THREADS, types=types)
        pack(weight, packed, mean, variance, dense(gain), dense(shift), filled, len(mean), float(eps), weights)
        return packed, filled

    return run
