"""Turns a layer and its sizes into launches. A plan is made once for each shape; it takes dense tensors."""

import functools
from collections.abc import Callable

from torch import Tensor

from fusedlab.ops.batchnorm.launches import Recall, empty_table, recall, row_sums
from fusedlab.ops.conv import tiles
from fusedlab.ops.conv.geometry import ConvShape, Layer, Sizes, WeightLayout
from fusedlab.ops.library import dense
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import PLANS, ceil_div, launcher, round_up
from fusedlab.runtime.gpu import Card

Table = Tensor | Recall | None
# (x, weight, table, bias, residual, y)
Convolve = Callable[[Tensor, Tensor, Table, Tensor | None, Tensor | None, Tensor], None]
# (x, dy, table) to the weight's gradient, flat, and the bias's if the layer has one and it came at no cost
Correlate = Callable[[Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor | None]]

_THREADS = 256
_DIRECT_GRADIENT_THREADS = 128
_PACKED_PER_BLOCK = 2048  # positions
_MOST_PARTS = 256


@functools.lru_cache(PLANS)
def convolution(
    layer: Layer, sizes: Sizes, strides: tuple[int, ...], transposed: bool, tier: str, card: Card
) -> Convolve:
    """The weights are packed on every call: a fused optimiser or `weight.data` changes them and leaves no sign of it."""
    weights = WeightLayout(layer, strides, transposed)
    if tier == "direct":
        return _direct(layer, sizes, weights)
    if tier in ("wgmma", "wgmmax3"):
        return _wgmma(layer, sizes, weights, card, split=tier == "wgmmax3")
    return _tiled(layer, sizes, weights, tier)


def _direct(layer: Layer, sizes: Sizes, weights: WeightLayout) -> Convolve:
    shape = ConvShape(sizes)
    blocks = ceil_div(shape.positions * layer.groups * layer.out_channels, _THREADS)
    launch = launcher("conv/direct.cu", "conv_direct<Layer>", blocks, _THREADS, types=layer.definition())
    return lambda x, weight, _, bias, residual, y: launch(x, weight, bias, residual, y, shape, weights)


def _tiled(layer: Layer, sizes: Sizes, weights: WeightLayout, tier: str) -> Convolve:
    product, shape = tiles.product(layer, tier), ConvShape(sizes)
    types, column_tiles = layer.definition() + product.definition(), layer.column_tiles(product.columns)
    steps = column_tiles * layer.steps(product.depth, 1)
    blocks = ceil_div(shape.positions, tiles.TILE_ROWS) * column_tiles
    pack = launcher("conv/tiled.cu", f"pack_tiled<Layer, {product.name}>", steps, _THREADS, types=types)
    multiply = launcher("conv/tiled.cu", f"conv_tiled<Layer, {product.name}>", blocks, tiles.TILE_ROWS, types=types)

    def run(x: Tensor, weight: Tensor, table: Table, bias: Tensor | None, residual: Tensor | None, y: Tensor) -> None:
        table = recall(*table) if isinstance(table, Recall) else table
        packed = empty(x, [steps * product.depth * product.columns])
        pack(weight, packed, weights)
        multiply(x, packed, table, bias, residual, y, shape)

    return run


def _wgmma(layer: Layer, sizes: Sizes, weights: WeightLayout, card: Card, split: bool) -> Convolve:
    shape = ConvShape(sizes, layer.x)
    tile = tiles.forward_tile(layer, shape.positions, card.multiprocessors, split)
    types, column_tiles = layer.definition() + tile.definition(), layer.column_tiles(tile.columns)
    slices = column_tiles * layer.steps(tile.channels, 1) * tile.channels // 8
    blocks = min(card.multiprocessors, ceil_div(shape.positions, tile.positions) * column_tiles)
    pack = launcher("conv/wgmma_pack.cu", "pack_wgmma<Layer, Tile>", slices, tile.columns, types=types)
    with_recall = slices + ceil_div(round_up(layer.in_channels, tile.channels), tile.columns)
    prepare = launcher("conv/wgmma_pack.cu", "pack_and_recall<Layer, Tile>", with_recall, tile.columns, types=types)
    multiply = launcher(
        "conv/wgmma.cu", "conv_wgmma<Layer, Tile>", blocks, tiles.PIPELINE_THREADS, tile.shared_bytes, types=types
    )

    def run(x: Tensor, weight: Tensor, table: Table, bias: Tensor | None, residual: Tensor | None, y: Tensor) -> None:
        packed = empty(x, [(slices * 8 * (1 + split) + column_tiles) * tile.columns])
        if isinstance(table, Recall):
            (mean, variance, gain, shift, eps), table = table, empty_table(x, layer.in_channels)
            prepare(weight, bias, packed, mean, variance, dense(gain), dense(shift), table, eps, weights)
        else:
            pack(weight, bias, packed, weights)
        multiply(x, packed, table, residual, y, shape)

    return run


@functools.lru_cache(PLANS)
def weight_gradient(layer: Layer, sizes: Sizes, tier: str, card: Card) -> Correlate:
    if tier == "direct":
        return _direct_gradient(layer, sizes, card)
    if tier == "wgmma":
        return _wgmma_gradient(layer, sizes, card)
    return _tiled_gradient(layer, sizes, "wmmax3" if tier == "wgmmax3" else tier, card)  # wgmma has no split gradient


def _direct_gradient(layer: Layer, sizes: Sizes, card: Card) -> Correlate:
    shape = ConvShape(sizes)
    shares = _shares(layer.weights, 32 * card.multiprocessors, ceil_div(shape.positions, _DIRECT_GRADIENT_THREADS))
    file, name = "conv/direct_weight_gradient.cu", "conv_direct_weight_gradient<Layer>"
    launch = launcher(file, name, (layer.weights, shares), _DIRECT_GRADIENT_THREADS, types=layer.definition())

    def run(x: Tensor, dy: Tensor, table: Tensor | None) -> tuple[Tensor, None]:
        partials = empty(x, (shares, layer.weights))
        launch(x, dy, partials, shape)
        return _add_shares(partials), None

    return run


def _tiled_gradient(layer: Layer, sizes: Sizes, tier: str, card: Card) -> Correlate:
    product, shape = tiles.product(layer, tier)._replace(depth=16), ConvShape(sizes)
    blocks = ceil_div(layer.in_channels * layer.taps, tiles.TILE_ROWS) * layer.column_tiles(product.columns)
    steps = ceil_div(shape.positions, product.depth)
    shares = _shares(blocks, 4 * card.multiprocessors, steps)
    name, types = f"conv_tiled_weight_gradient<Layer, {product.name}>", layer.definition() + product.definition()
    launch = launcher("conv/tiled_weight_gradient.cu", name, (blocks, shares), tiles.TILE_ROWS, types=types)

    def run(x: Tensor, dy: Tensor, table: Tensor | None) -> tuple[Tensor, None]:
        partials = empty(x, (shares, layer.weights))
        launch(x, dy, table, partials, shape, ceil_div(steps, shares))
        return _add_shares(partials), None

    return run


def _wgmma_gradient(layer: Layer, sizes: Sizes, card: Card) -> Correlate:
    tile, shape = tiles.gradient_tile(layer), ConvShape(sizes, layer.x)
    file, types = "conv/wgmma_weight_gradient.cu", layer.definition() + tile.definition()
    column_tiles, depth = layer.column_tiles(tile.columns), round_up(shape.positions, tile.positions)
    part_size = round_up(max(_PACKED_PER_BLOCK, ceil_div(depth, _MOST_PARTS)), 8)
    parts = ceil_div(depth, part_size)
    pack = launcher(
        file, "pack_output_gradient<Layer, Tile>", (column_tiles * tile.columns // 8, parts), _THREADS, types=types
    )
    blocks = column_tiles * layer.steps(tile.channels, tile.taps)
    shares = _shares(blocks, card.multiprocessors, depth // tile.positions)
    name = "conv_wgmma_weight_gradient<Layer, Tile>"
    launch = launcher(file, name, (blocks, shares), tiles.PIPELINE_THREADS, tile.shared_bytes, types=types)

    def run(x: Tensor, dy: Tensor, table: Tensor | None) -> tuple[Tensor, Tensor | None]:
        packed, partials = empty(x, [column_tiles * depth * tile.columns]), empty(x, (shares, layer.weights))
        bias_partials = empty(x, (layer.groups * layer.out_channels, parts))
        pack(dy, packed, bias_partials, shape, depth, part_size)
        launch(x, packed, table, partials, shape, depth)
        return _add_shares(partials), row_sums(bias_partials) if layer.bias else None

    return run


def _shares(blocks: int, room: int, steps: int) -> int:
    """Into how many shares to cut a depth of `steps`, so that `blocks` of each fill a card with `room` for blocks."""
    return max(1, min(room // blocks, steps))


def _add_shares(partials: Tensor) -> Tensor:
    shares, count = partials.shape
    total = empty(partials, [count])
    launcher("gemm/add_shares.cu", "add_shares", ceil_div(count, 128), 128)(partials, total, count, shares)
    return total
