"""The launches of the Hopper convolution."""

import ctypes
from collections.abc import Callable

from torch import Tensor

from fusedlab.ops.batchnorm.launches import RunningStats, empty_table
from fusedlab.ops.conv import mma_tiles, tiles
from fusedlab.ops.conv.geometry import ConvShape, Layer, Sizes, WeightLayout
from fusedlab.ops.conv.plans import Convolve, Operands, Table, made
from fusedlab.ops.library import dense
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import Launch, c_fields, ceil_div, constants, launcher, round_up
from fusedlab.runtime.gpu import Card

Pack = Callable[[Tensor, Table], tuple[Tensor, Tensor | None]]

_THREADS = 256
_STRIP = 16  # columns, of library/conv/wgmma_finish.cu
_PIPELINE_THREADS = 3 * 128  # a producer warpgroup and two consumers
_NARROW = 48  # output channels: so few products cannot hide the masks' arithmetic
_FEW_SPARE = 1.01  # times the positions, which even a wide layer's masks outweigh
_FEWEST_BUSY = 0.9  # of the blocks, once each keeps to its own columns for their moments. Else a second pass is cheaper


class _LastWave(ctypes.Structure):
    """See library/conv/schedule.cuh."""

    _fields_ = c_fields(ctypes.c_int, "first_tile", "shares")


def convolution(layer: Layer, sizes: Sizes, weights: WeightLayout, card: Card, split: bool) -> Convolve:
    sizes = sizes.seen_by(layer)
    shape = _shape(layer, sizes)
    aligned = (layer.in_channels if layer.channels_last else sizes.width) % 4 == 0
    tile = tiles.forward_tile(layer, shape.positions, card.multiprocessors, split, aligned)
    column_tiles, wave = layer.column_tiles(tile.columns), card.multiprocessors
    count = ceil_div(shape.positions, tile.positions) * column_tiles
    if layer.moments:
        wave -= wave % column_tiles
        if wave < _FEWEST_BUSY * min(card.multiprocessors, count):
            return convolution(layer._replace(moments=False), sizes, weights, card, split)
    if tile.edit_lag:
        layer = layer._replace(adds_input=False)

    shared = count % wave if tile.shares > 1 else 0  # tiles
    whole, last_wave = count - shared, _LastWave(count - shared, min(tile.shares, wave // max(shared, 1)))
    blocks, parts = min(wave, whole + shared * last_wave.shares), (min(wave, whole) + shared) // column_tiles
    pack, multiply = (
        packing(layer, tile, weights),
        pipelined("library/conv/wgmma.cu", "conv_wgmma", blocks, layer, tile),
    )

    def run(given: Operands) -> Tensor | None:
        packed, before, after = packed_with_tables(pack, given)
        partials = empty(given.x, (layer.groups * layer.out_channels, parts, 4)) if layer.moments else None
        shares = empty(given.x, (shared * last_wave.shares, tile.columns * tile.positions)) if shared else None
        results = given.bias, after, given.residual, given.y, partials
        multiply(given.x, packed, before, *results, shares, given.batches, shape, last_wave, parts)
        if shared:
            file, grid = "library/conv/wgmma_finish.cu", (shared, tile.columns // _STRIP)
            finish = launcher(file, "finish_shares<Layer, Tile>", grid, _THREADS, types=tile.types(layer))
            finish(shares, *results, shape, last_wave, parts)
        return partials

    return run


def _shape(layer: Layer, sizes: Sizes) -> ConvShape:
    """Spare positions after each row take the place of masks, where those cost much or the positions little."""
    if tiles.gathers(layer):  # no tap slides, and padding is staged as zeros
        return ConvShape(sizes)
    masked, spaced = ConvShape(sizes, layer.x), ConvShape(sizes, layer.x, zeros=not layer.before)
    narrow = layer.is_stem or layer.out_channels <= _NARROW
    return spaced if narrow or spaced.positions <= _FEW_SPARE * masked.positions else masked


def packed_with_tables(pack: Pack, given: Operands) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The launch that packs can make one of the two tables. Few layers have both."""
    if given.after_table is None:
        return *pack(given.weight, given.before_table), None
    packed, after = pack(given.weight, given.after_table)
    return packed, made(given.before_table), after


def pipelined(file: str, name: str, grid: int | tuple[int, int], layer: Layer, tile: tiles.Tile) -> Launch:
    """A kernel built on library/gemm/pipeline.cuh, which is a template over a `Layer` and a `Tile`."""
    return launcher(file, f"{name}<Layer, Tile>", grid, _PIPELINE_THREADS, tile.shared_bytes, types=tile.types(layer))


def packing(layer: Layer, tile: tiles.Tile | mma_tiles.Tile, weights: WeightLayout) -> Pack:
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
