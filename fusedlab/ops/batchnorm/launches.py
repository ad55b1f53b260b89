"""The launches of BatchNorm's forward pass, alone or in a chain.

`x` is (samples, channels, ...) in either layout, `residual` has its shape, and `scale` broadcasts to a 2-D `x`.
"""

import ctypes
from typing import NamedTuple

from torch import Tensor

from fusedlab.ops.batchnorm.channel_iterator import NormShape, Plan, plan_for, team_per_channel, whole_channel_plan
from fusedlab.ops.chain import cpp_type, has, split
from fusedlab.ops.layout import empty_like, in_layout_of
from fusedlab.ops.library import dense
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import launcher, round_up

# The conv kernels read the table in whole steps of up to this many channels, so it is padded with zeros.
_ROW_STEP = 32


class _ScaleLayout(ctypes.Structure):
    _fields_ = (("sample", ctypes.c_int), ("channel", ctypes.c_int))


_UNSCALED = _ScaleLayout(0, 0)


class RunningStats(NamedTuple):
    """The arguments of `running_stats`: a table that is yet to be made."""

    running_mean: Tensor
    running_var: Tensor
    weight: Tensor | None
    bias: Tensor | None
    eps: float


def empty_table(like: Tensor, channels: int) -> Tensor:
    """A row of `Coefficients` for each channel: mean, gain, bias and inverse deviation."""
    return empty(like, (round_up(channels, _ROW_STEP), 4))


def batch_stats(
    x: Tensor,
    scale: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    batches: Tensor | None,
    momentum: float | None,
    eps: float,
) -> Tensor:
    """The table for `x * scale`."""
    partials, count = _partial_moments(x, scale, None, batches, "")
    return update(partials, count, weight, bias, running_mean, running_var, batches, momentum, eps)


def chain_stats(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    batches: Tensor | None,
    momentum: float | None,
    eps: float,
    chain: str,
) -> Tensor:
    """The table for what reaches the chain's norm."""
    before, _ = split(chain, "norm")
    partials, count = _partial_moments(x, None, residual if has(before, "add") else None, batches, before)
    return update(partials, count, weight, bias, running_mean, running_var, batches, momentum, eps)


def _partial_moments(
    x: Tensor, scale: Tensor | None, residual: Tensor | None, batches: Tensor | None, before: str
) -> tuple[Tensor, int]:
    (x, residual), scale = in_layout_of(x, residual), dense(scale)
    plan = chain_plan("partial_moments.cu", "batchnorm_moments", before, scale, x, residual, reduces=True)
    partials = empty(x, (x.shape[1], plan.partials, 4))
    plan.launch(x, scale, residual, partials, batches, plan.shape, scale_layout(scale))
    return partials, plan.shape.count


def update(
    partials: Tensor,
    count: int,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    batches: Tensor | None,
    momentum: float | None,
    eps: float,
) -> Tensor:
    """The table, from the moments of each channel's `count` values, in parts. The batch has been counted."""
    channels, parts, _ = partials.shape
    table, shape = empty_table(partials, channels), NormShape(channels, count, parts)
    launch = team_per_channel("statistics.cu", "batchnorm_update", table.shape[0], parts)
    averaged = batches if momentum is None else None
    rates = float(momentum or 0), float(eps)  # a launch takes Python's own numbers, not numpy's
    launch(partials, dense(weight), dense(bias), table, running_mean, running_var, averaged, shape, *rates)
    return table


def batch_stats_and_normalize(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    batches: Tensor | None,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor]:
    """The results of `batch_stats` and of `pointwise`, from one launch."""
    x = x.contiguous()
    plan, table, y = whole_channel_plan(x), empty(x, (x.shape[1], 4)), empty(x, x.shape)
    rates = float(momentum), float(eps)
    plan.launch(x, dense(weight), dense(bias), table, running_mean, running_var, batches, y, plan.shape, *rates)
    return table, y


def running_stats(
    running_mean: Tensor, running_var: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    channels = running_mean.shape[0]
    table = empty_table(running_mean, channels)
    launch = launcher("library/batchnorm/statistics.cu", "batchnorm_eval_table", len(table) // _ROW_STEP, _ROW_STEP)
    launch(running_mean, running_var, dense(weight), dense(bias), table, channels, float(eps))
    return table


def pointwise(x: Tensor, scale: Tensor | None, residual: Tensor | None, table: Tensor | None, chain: str) -> Tensor:
    (x, residual), scale = in_layout_of(x, residual), dense(scale)
    plan, y = chain_plan("normalize.cu", "batchnorm_normalize", chain, scale, x, residual, reduces=False), empty_like(x)
    plan.launch(x, scale, residual, table, y, plan.shape, scale_layout(scale))
    return y


def channel_sums(x: Tensor) -> Tensor:
    (x,) = in_layout_of(x)
    plan = plan_for("channel_sums.cu", "channel_partial_sums<{}>", x, reduces=True)
    partials = empty(x, (x.shape[1], plan.partials))
    plan.launch(x, partials, plan.shape)
    return row_sums(partials)


def row_sums(partials: Tensor) -> Tensor:
    """For short rows: a warp or a block takes each."""
    rows, parts = partials.shape
    sums = empty(partials, [rows])
    team_per_channel("channel_sums.cu", "channel_sums", rows, parts)(
        partials, sums, NormShape(channels=rows, parts=parts)
    )
    return sums


def chain_plan(
    file: str,
    kernel: str,
    chain: str,
    scale: Tensor | None,
    x: Tensor,
    *alike: Tensor | None,
    reduces: bool,
    more: str = "",
) -> Plan:
    """For a kernel whose template takes the iterator, the chain, whether the scale varies by sample, and `more`."""
    by_sample = scale_layout(scale).sample > 0
    name = f"{kernel}<{{}}, {cpp_type(chain)}, {str(by_sample).lower()}{more}>"
    return plan_for(file, name, x, *alike, reduces=reduces, folds=not by_sample)


def scale_layout(scale: Tensor | None) -> _ScaleLayout:
    if scale is None:
        return _UNSCALED
    samples, channels = (1, 1, *scale.shape)[-2:]
    return _ScaleLayout(channels if samples > 1 else 0, int(channels > 1))
