"""A convolution, on tensors in any layout.

`x` and `weight` have three dimensions or four. `geometry` is a `Geometry`, as the flat list that an operator can take.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fusedlab.ops.conv import direct_plans, mma_plans, tiled_plans, wgmma_plans
from fusedlab.ops.conv.geometry import Axis, Layer, Sizes, WeightLayout
from fusedlab.ops.conv.plans import Convolve, Operands, Table
from fusedlab.ops.conv.tiers import convolution_tier
from fusedlab.ops.layout import aligned, is_channels_last, layout
from fusedlab.ops.library import dense
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import PLANS
from fusedlab.ops.target import card_of
from fusedlab.runtime.gpu import Card


class Geometry(NamedTuple):
    groups: int = 1
    stride_y: int = 1
    stride_x: int = 1
    dilation_y: int = 1
    dilation_x: int = 1
    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0

    def output_shape(self, x: Sequence[int], weight: Sequence[int]) -> tuple[int, ...]:
        width = (x[-1] + self.left + self.right - self.dilation_x * (weight[-1] - 1) - 1) // self.stride_x + 1
        if len(x) == 3:
            return x[0], weight[0], width
        height = (x[2] + self.top + self.bottom - self.dilation_y * (weight[2] - 1) - 1) // self.stride_y + 1
        return x[0], weight[0], height, width


def forward(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    geometry: Sequence[int],
    precision: str,
    *,
    before: str = "",
    before_table: Table = None,
    after: str = "",
    after_table: Table = None,
    residual: Tensor | None = None,
    moments: bool = False,
    batches: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """y = after(conv(before(x)) + bias), where `residual` is what `after` adds.

    With `moments`, the second result is y's partial moments, for BatchNorm's `update`, and `batches` has gone up by
    one. It is None if this layer's kernel takes none, and then the batch has not been counted.
    """
    last = is_channels_last(x, weight)
    layer, sizes, out_shape = describe(x.shape, weight.shape, tuple(geometry), last)
    layer = layer._replace(before=before, after=after, bias=bias is not None, moments=moments)
    if residual is x and layer.can_add_input:
        layer = layer._replace(adds_input=True)
    if residual is not None:
        residual = aligned(memory_of(residual, last))  # it is read as y is written, in vectors
    y = empty(x, out_shape, layout(last))
    card, (weight, strides) = card_of(x), weight_memory(weight)
    convolve = plan(layer, sizes, strides, False, convolution_tier(layer, card, precision), card)
    fused = dense(bias), before_table, after_table, residual, batches
    return y, convolve(Operands(memory_of(x, last), weight, memory_of(y, last), *fused))


@functools.lru_cache(PLANS)
def plan(layer: Layer, sizes: Sizes, strides: tuple[int, ...], transposed: bool, tier: str, card: Card) -> Convolve:
    """The weights are packed on every call: a fused optimiser or `weight.data` changes them undetectably."""
    weights = WeightLayout(layer, strides, transposed)
    if tier == "direct":
        return direct_plans.convolution(layer, sizes, strides, card)
    if tier in ("wgmma", "wgmmax3"):
        return wgmma_plans.convolution(layer, sizes, weights, card, split=tier == "wgmmax3")
    if tier in ("wmma", "wmmax3"):
        return mma_plans.convolution(layer, sizes, weights, card, split=tier == "wmmax3")
    return tiled_plans.convolution(layer, sizes, weights, card)


@functools.lru_cache(PLANS)
def describe(
    x: torch.Size, weight: torch.Size, geometry: tuple[int, ...], channels_last: bool
) -> tuple[Layer, Sizes, tuple[int, ...]]:
    """The layer with nothing fused, its sizes, and the shape of its output."""
    given = Geometry(*geometry)
    out = given.output_shape(x, weight)
    (taps_y, taps_x), size, out_size = ((1, *shape[2:])[-2:] for shape in (weight, x, out))
    y_axis = Axis(taps_y, given.stride_y, given.dilation_y, given.top)
    x_axis = Axis(taps_x, given.stride_x, given.dilation_x, given.left)
    channels, padded = (weight[1], weight[0] // given.groups), any((given.left, given.right, given.top, given.bottom))
    return Layer(y_axis, x_axis, given.groups, *channels, channels_last, padded), Sizes(x[0], *size, *out_size), out


def memory_of(tensor: Tensor, channels_last: bool) -> Tensor:
    """The tensor as a kernel takes it: contiguous, in the order of its layout. A copy only if it must be."""
    return (tensor.permute(0, 2, 3, 1) if channels_last else tensor).contiguous()


def weight_memory(weight: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    """The weight's memory, and its strides as (output channel, input channel, y, x)."""
    if is_channels_last(weight):
        memory = memory_of(weight, True)
        out, y, x, channel = memory.stride()
        return memory, (out, channel, y, x)
    memory = weight.contiguous()
    strides = memory.stride()
    return memory, strides if len(strides) == 4 else (*strides[:2], 0, strides[2])
