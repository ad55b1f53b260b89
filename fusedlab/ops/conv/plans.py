"""What the tiers' plans share. A plan holds the launches of one layer at one size, and takes dense tensors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from fusedlab.ops.batchnorm.launches import RunningStats, running_stats
from fusedlab.ops.conv.geometry import Layer
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import WARP, Divisor, ceil_div, launcher

LOAD_COST = 32  # a tile's inputs cost about as much as this many columns

# The coefficients of a chain's norm. A plan may make them from running statistics in a launch that it needs anyway.
Table = Tensor | RunningStats | None


class Operands(NamedTuple):
    """Those of y = after(conv(before(x)) + bias)."""

    x: Tensor
    weight: Tensor
    y: Tensor
    bias: Tensor | None = None
    before_table: Table = None
    after_table: Table = None
    residual: Tensor | None = None
    batches: Tensor | None = None  # BatchNorm's count, which goes up by one if the plan takes moments


# Fills `y`. Returns its `Moments`, as [channel][part], if the layer asks for them and the plan takes them.
Convolve = Callable[[Operands], Tensor | None]
# (x, dy, table) to the weight's gradient, flat, and the bias's if the layer has one and it came at no cost
WeightGradient = Callable[[Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor | None]]


def made(table: Table) -> Tensor | None:
    return running_stats(*table) if isinstance(table, RunningStats) else table


def cheapest_columns(layer: Layer, widths: Sequence[int]) -> int:
    """The width that covers the output channels most cheaply."""
    return min(widths, key=lambda width: ceil_div(layer.out_channels, width) * (width + LOAD_COST))


def count_shares(blocks: int, room: int, steps: int) -> int:
    """The split-K factor: how many sets of `blocks` fit a card that holds `room` blocks, with a step or more each."""
    return max(1, min(room // blocks, steps))


def add_shares(partials: Tensor, rows: int = 1, columns: int = 1) -> Tensor:
    """If each share is made of matrices of `rows` by `columns`, the result has them transposed."""
    shares, count = partials.shape
    total, parts = empty(partials, [count]), min(16, ceil_div(shares, 4))
    across = WARP * ceil_div(8, parts)
    launch = launcher("library/gemm/add_shares.cu", "add_shares", ceil_div(count, 4 * across), (across, parts))
    launch(partials, total, count, shares, Divisor(rows), Divisor(columns))
    return total
