"""The launches of the direct kernels, which serve layers too narrow for a matrix tile."""

import ctypes
import functools
from collections.abc import Sequence

from torch import Tensor

from fusedlab.ops.batchnorm.launches import row_sums
from fusedlab.ops.conv import direct_patches
from fusedlab.ops.conv.direct_patches import Patch
from fusedlab.ops.conv.geometry import Axis, Layer, Sizes
from fusedlab.ops.conv.plans import Convolve, Operands, WeightGradient, add_shares, made
from fusedlab.ops.layout import are_aligned
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import PLANS, Divisor, Launch, c_fields, ceil_div, checked_count, constants, launcher
from fusedlab.runtime.gpu import Card

_THREADS = 128
# Blocks for each multiprocessor. More even out the end, and fewer spend less on fetching weights or merging sums.
_BLOCKS, _GRADIENT_BLOCKS = 32, 12
_MOST_SCATTERED = 9  # weights of a channel, for lanes to read each their own from where PyTorch keeps them
_SQUARE, _LINES_AT_ONCE = 32, 4  # of library/gemm/transpose.cu


class Extent(ctypes.Structure):
    _fields_ = (
        *c_fields(ctypes.c_int, "height", "width"),
        *c_fields(ctypes.c_longlong, "image_stride", "channel_stride", "row_stride"),
    )


class DirectShape(ctypes.Structure):
    _fields_ = (*c_fields(Extent, "input", "output"), ("patches", ctypes.c_int), *c_fields(Divisor, "down", "across"))


@functools.lru_cache(PLANS)
def convolution(layer: Layer, sizes: Sizes, strides: tuple[int, ...], card: Card) -> Convolve:
    """`strides` are the weight's: of its output channels, input channels, rows and columns."""
    out, *rest = _packed_strides(layer, strides)
    return _convolution(layer, sizes, (1, 1), (0, layer.out_channels * out, out, *rest), card, _packs(layer))


@functools.lru_cache(PLANS)
def input_gradient(layer: Layer, sizes: Sizes, strides: tuple[int, ...], card: Card) -> Convolve:
    """The arguments describe the forward pass. The plan's `x` is the output's gradient, and its `y` the input's."""
    y, x = (Axis(a.taps, 1, a.dilation, a.dilation * (a.taps - 1) - a.padding) for a in (layer.y, layer.x))
    mirrored = layer._replace(y=y, x=x, in_channels=layer.out_channels, out_channels=layer.in_channels)
    out, into, down, across = _packed_strides(layer, strides)
    weights = (y.taps - 1) * down + (x.taps - 1) * across, layer.out_channels * out, into, out, -down, -across
    swapped = Sizes(sizes.batch, sizes.out_height, sizes.out_width, sizes.height, sizes.width)
    return _convolution(mirrored, swapped, (layer.y.stride, layer.x.stride), weights, card, _packs(layer))


def weight_gradient(layer: Layer, sizes: Sizes, card: Card) -> WeightGradient:
    @functools.cache
    def prepared(aligned: bool) -> tuple[Launch, DirectShape, int]:
        patch, shape = _cut(layer, sizes, (1, 1), aligned, for_weights=True)
        steps = layer.in_channels // patch.ins
        steps *= ceil_div(layer.y.taps, patch.taps_y) * ceil_div(layer.x.taps, patch.taps_x)
        grid = _grid(layer, patch, shape, steps, _GRADIENT_BLOCKS * card.multiprocessors)
        file, name = "library/conv/direct_weight_gradient.cu", "conv_direct_weight_gradient<Layer, Patch>"
        return launcher(file, name, grid, _THREADS, types=_types(layer, patch)), shape, grid[1]

    def run(x: Tensor, dy: Tensor, table: Tensor | None) -> tuple[Tensor, Tensor | None]:
        launch, shape, shares = prepared(are_aligned(x, dy))
        partials = empty(x, (shares, layer.weights))
        bias_partials = empty(x, (layer.groups * layer.out_channels, shares)) if layer.bias else None
        launch(x, dy, table, partials, bias_partials, shape)
        return add_shares(partials), None if bias_partials is None else row_sums(bias_partials)

    return run


def _convolution(
    layer: Layer, sizes: Sizes, spreads: tuple[int, int], weights: Sequence[int], card: Card, packs: bool
) -> Convolve:
    names = "origin", "group", "out_channel", "in_channel", "tap_y", "tap_x"
    strides = constants("Strides", dict(zip(names, weights, strict=True), packed=packs))

    @functools.cache
    def prepared(aligned: bool) -> tuple[Launch, DirectShape, int]:
        patch, shape = _cut(layer, sizes, spreads, aligned, for_weights=False)
        grid = _grid(layer, patch, shape, 1, _BLOCKS * card.multiprocessors)
        file, name = "library/conv/direct.cu", "conv_direct<Layer, Patch, Strides>"
        return launcher(file, name, grid, _THREADS, types=_types(layer, patch) + strides), shape, grid[1]

    def run(given: Operands) -> Tensor | None:
        launch, shape, shares = prepared(are_aligned(given.x, given.y, given.residual))
        weight = _transposed(given.weight) if packs else given.weight
        tables = made(given.before_table), made(given.after_table)
        partials = empty(given.x, (layer.groups * layer.out_channels, shares, 4)) if layer.moments else None
        launch(given.x, weight, *tables, given.bias, given.residual, given.y, partials, given.batches, shape)
        return partials

    return run


def _cut(
    layer: Layer, sizes: Sizes, spreads: tuple[int, int], aligned: bool, for_weights: bool
) -> tuple[Patch, DirectShape]:
    """Cuts the output into patches. A batch of single rows, as in conv1d, counts as one image."""
    stacked = sizes.height == sizes.out_height == layer.y.taps == layer.y.stride == spreads[0] == 1
    stacked = stacked and layer.y.padding == 0
    if stacked:
        sizes = sizes._replace(batch=1, height=sizes.batch, out_height=sizes.batch)

    def extent(channels: int, height: int, width: int) -> Extent:
        if layer.channels_last or stacked:
            return Extent(height, width, channels * height * width, width, channels * width)
        return Extent(height, width, channels * height * width, height * width, width)

    patch = direct_patches.choose_patch(layer, sizes, spreads, aligned, for_weights)
    down, across = ceil_div(sizes.out_height, patch.rows), ceil_div(sizes.out_width, patch.columns)
    source = extent(layer.groups * layer.in_channels, sizes.height, sizes.width)
    target = extent(layer.groups * layer.out_channels, sizes.out_height, sizes.out_width)
    return patch, DirectShape(
        source, target, checked_count(sizes.batch * down * across), Divisor(down), Divisor(across)
    )


def _grid(layer: Layer, patch: Patch, shape: DirectShape, steps: int, wanted: int) -> tuple[int, int]:
    """Blocks with their own channels or step, by shares of the patches. Every share is about as long."""
    blocks = ceil_div(layer.groups * layer.out_channels, patch.lanes * patch.outs) * steps
    rounds = ceil_div(shape.patches, _THREADS // patch.lanes)
    return blocks, ceil_div(rounds, ceil_div(rounds, max(wanted // blocks, 1)))


def _types(layer: Layer, patch: Patch) -> str:
    return layer.definition() + constants("Patch", patch._asdict())


def _packs(layer: Layer) -> bool:
    """With the channels last, lanes want the same weight of neighbouring channels, so those are put side by side."""
    return layer.channels_last and layer.in_channels * layer.taps > _MOST_SCATTERED


def _packed_strides(layer: Layer, strides: tuple[int, ...]) -> tuple[int, ...]:
    filters = layer.groups * layer.out_channels
    return (1, *(stride * filters for stride in strides[1:])) if _packs(layer) else strides


def _transposed(weight: Tensor) -> Tensor:
    filters, terms = len(weight), weight.numel() // len(weight)
    packed, squares = empty(weight, (terms, filters)), ceil_div(terms, _SQUARE) * ceil_div(filters, _SQUARE)
    launch = launcher("library/gemm/transpose.cu", "transpose_and_add", squares, (_SQUARE, _LINES_AT_ONCE))
    launch(weight, None, packed, terms, filters)
    return packed
