"""`after(conv(before(x)) + bias)` as operators without a gradient: a run has one backward pass for all its stages."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from fusedlab.ops.batchnorm import launches as batchnorm
from fusedlab.ops.conv import launches
from fusedlab.ops.conv.op import forward_flops, like_output
from fusedlab.ops.library import operator


def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    before_table: Tensor | None,
    after_table: Tensor | None,
    before: str,
    after: str,
    geometry: Sequence[int],
    precision: str,
) -> Tensor:
    links: dict[str, Any] = {"before": before, "before_table": before_table, "after": after, "after_table": after_table}
    return launches.forward(x, weight, bias, geometry, precision, residual=residual, **links)[0]


def fused_conv_and_stats(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    before_table: Tensor | None,
    after_table: Tensor | None,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    batches: Tensor | None,
    before: str,
    after: str,
    geometry: Sequence[int],
    precision: str,
    momentum: float | None,
    eps: float,
) -> tuple[Tensor, Tensor]:
    """The same, and the table of a BatchNorm in training that follows, from moments taken as the output is stored."""
    links: dict[str, Any] = {"before": before, "before_table": before_table, "after": after, "after_table": after_table}
    y, partials = launches.forward(
        x, weight, bias, geometry, precision, residual=residual, moments=True, batches=batches, **links
    )
    norm = norm_weight, norm_bias, running_mean, running_var, batches, momentum, eps
    if partials is None:
        return y, batchnorm.chain_stats(y, None, *norm, "norm")
    return y, batchnorm.update(partials, y.numel() // y.shape[1], *norm)


def _like_output_and_table(x: Tensor, weight: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return like_output(x, weight, rest[-4]), batchnorm.empty_table(x, weight.shape[0])


def _flops_with_stats(*shapes: Any, out_shape: Any) -> int:
    return forward_flops(*shapes, out_shape=out_shape[0])


fused_conv_op = operator(lambda x, weight, *rest: like_output(x, weight, rest[-2]), flops=forward_flops)(fused_conv)
fused_conv_and_stats_op = operator(
    _like_output_and_table, mutates=("running_mean", "running_var", "batches"), flops=_flops_with_stats
)(fused_conv_and_stats)
