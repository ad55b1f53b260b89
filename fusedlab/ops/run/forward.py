"""A run's forward pass, stage by stage."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from fusedlab.ops.batchnorm import op as batchnorm
from fusedlab.ops.batchnorm import pooling, pooling_op
from fusedlab.ops.batchnorm.launches import RunningStats, pointwise
from fusedlab.ops.batchnorm.op import NO_NORM, Norm
from fusedlab.ops.conv import fused
from fusedlab.ops.conv.op import convolve
from fusedlab.ops.layout import empty_like
from fusedlab.ops.library import operator
from fusedlab.ops.run.stages import Chain, NormLink, Stage


class Kept(NamedTuple):
    """What the backward pass needs of one stage."""

    x: Any  # None for the first stage, whose input is the run's
    table: Any
    winners: Any  # of a pool's windows
    taps: Any


def launch(stages: Sequence[Stage], tensors: Sequence[Any], keeps: bool, bare: bool) -> list[Any]:
    """The output and, if it `keeps` them, the fields of each stage's `Kept`.

    A `bare` call goes round the operators, so it can leave a table to the launch that packs the weights.
    """
    x, table = tensors[0], None
    kept: list[Tensor | None] = []
    for place, stage in enumerate(stages):
        if table is None:
            table = _table(stage.before, x, tensors, deferred=bare and not keeps and stage.conv is not None)
        next_table = winners = taps = None
        if stage.conv is not None:
            following = stages[place + 1].before if place + 1 < len(stages) else Chain()
            y, next_table = _convolution(stage, x, table, following.first_batch_norm(), tensors, bare)
        elif stage.pool is not None:
            y, winners, taps = _pool(x, table, stage.before.text, tuple(stage.pool), keeps, bare)
        else:
            apply = fused_pointwise if bare else _pointwise_op
            y = apply(x, stage.before.residual_in(tensors), table, stage.before.text)
        if keeps:
            kept += [x if place else None, table, winners, taps]
        x, table = y, next_table
    return [x, *kept]


def differentiable(stages: Sequence[Stage], tensors: Sequence[Any]) -> Tensor:
    """The same from operators that each have a gradient, for a program that records operators and nothing else.

    Such an operator may change no buffer, so a batch's statistics take a pass of their own.
    """
    x: Tensor = tensors[0]
    for before, conv, after, pool in stages:
        norm = None if before.norm is None else as_norm(before.norm, _table(before, x, tensors), tensors)
        if pool is not None:
            x = pooling_op.apply_chain_and_pool(x, before.text, norm, pool)
        elif conv is None:
            x = batchnorm.apply_chain(x, before.text, norm, before.residual_in(tensors))
        else:
            weight, bias = tensors[conv.slot : conv.slot + 2]
            x = convolve(x, weight, bias, conv.geometry, conv.precision, before.text, norm, after.residual_in(tensors))
    return x


def as_norm(link: NormLink, table: Tensor, tensors: Sequence[Any]) -> Norm:
    return Norm(table, tensors[link.slot], tensors[link.slot + 1], link.from_batch, link.eps)


def _table(chain: Chain, x: Tensor, tensors: Sequence[Any], deferred: bool = False) -> Any:
    """The coefficients of the chain's BatchNorm, if it has one. A `deferred` table may be just its `RunningStats`."""
    if (link := chain.norm) is None:
        return None
    if link.from_batch:
        residual = chain.residual_in(tensors)
        return batchnorm.chain_stats(x, residual, *_state(link, tensors), link.momentum, link.eps, chain.text)
    weight, bias, mean, variance = tensors[link.slot : link.slot + 4]
    return (RunningStats if deferred else batchnorm.running_stats)(mean, variance, weight, bias, link.eps)


def _state(link: NormLink, tensors: Sequence[Any]) -> tuple[Any, Any, Any, Any, Any]:
    """The weight, the bias, and the buffers that the call changes."""
    weight, bias, mean, variance, batches = tensors[link.slot : link.slot + 5]
    return (weight, bias, mean, variance, batches) if link.updates else (weight, bias, None, None, None)


def fused_pointwise(x: Tensor, residual: Tensor | None, table: Tensor | None, chain: str) -> Tensor:
    return pointwise(x, None, residual, table, chain)


# An operator with a gradient of its own costs half as much again to call.
_pointwise_op = operator(lambda x, *_: empty_like(x))(fused_pointwise)


def _pool(
    x: Tensor, table: Tensor | None, chain: str, pool: Sequence[int], keeps: bool, bare: bool
) -> tuple[Tensor, Tensor, Tensor]:
    if bare:
        return pooling.forward(x, table, chain, pool, keeps)
    return pooling_op.max_pool(x, table, *NO_NORM[1:], chain, pool, keeps)


def _convolution(
    stage: Stage, x: Tensor, table: Any, measured: NormLink | None, tensors: Sequence[Any], bare: bool
) -> tuple[Tensor, Tensor | None]:
    """The output, and the table of the BatchNorm that is `measured` on it."""
    before, conv, after, _ = stage
    assert conv is not None
    operands = x, tensors[conv.slot], tensors[conv.slot + 1], after.residual_in(tensors)
    tables = table, _table(after, x, tensors, deferred=bare)
    settings: tuple[Any, ...] = before.text, after.text, tuple(conv.geometry), conv.precision
    if measured is None:
        return (fused.fused_conv if bare else fused.fused_conv_op)(*operands, *tables, *settings), None
    rates: tuple[Any, ...] = measured.momentum, measured.eps
    measure = fused.fused_conv_and_stats if bare else fused.fused_conv_and_stats_op
    return measure(*operands, *tables, *_state(measured, tensors), *settings, *rates)
