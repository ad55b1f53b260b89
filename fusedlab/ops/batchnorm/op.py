"""BatchNorm as operators, alone or in a chain of pointwise links.

PyTorch lets an operator change its arguments or have a gradient, not both. So `batch_stats` updates the running
statistics and returns a table of coefficients, and the operator that applies the table carries the whole gradient,
that through the statistics included. It takes the weight and the bias only to have somewhere to send theirs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from fusedlab.ops import chain as chains
from fusedlab.ops.batchnorm import backward, launches
from fusedlab.ops.batchnorm.backward import Gradients
from fusedlab.ops.batchnorm.channel_iterator import suits_whole_channels
from fusedlab.ops.chain import split
from fusedlab.ops.layout import empty_like
from fusedlab.ops.library import Gradient, as_result_of, differentiable_gradients, needs_dispatcher, operator
from fusedlab.ops.replay import replayed

_RUNNING = ("running_mean", "running_var", "batches")
Running = tuple[Tensor | None, Tensor | None, Tensor | None]


class Norm(NamedTuple):
    """A BatchNorm whose statistics are known."""

    table: Tensor
    weight: Tensor | None
    bias: Tensor | None
    from_batch: bool
    eps: float

    def reference(self, x: Tensor) -> Tensor:
        """The BatchNorm in PyTorch's ops. It leaves the running statistics alone."""
        if self.from_batch:
            return torch.nn.functional.batch_norm(x, None, None, self.weight, self.bias, training=True, eps=self.eps)
        shape = (-1,) + (1,) * (x.dim() - 2)
        mean, _, _, inverse_deviation = self.table[: x.shape[1]].unbind(1)
        y = (x - mean.view(shape)) * inverse_deviation.view(shape)
        y = y if self.weight is None else y * self.weight.view(shape)
        return y if self.bias is None else y + self.bias.view(shape)


NO_NORM = (None, None, None, False, 0.0)  # for the fields of a `Norm`, in a chain that has none


class ChainGradients(NamedTuple):
    x: Tensor | None
    residual: Tensor | None
    weight: Tensor | None
    bias: Tensor | None


def _like(x: Tensor, *_: Any) -> Tensor:
    return empty_like(x)


def _table_for_batch(x: Tensor, *_: Any) -> Tensor:
    return launches.empty_table(x, x.shape[1])


batch_stats = operator(_table_for_batch, mutates=_RUNNING)(launches.batch_stats)
running_stats = operator(lambda mean, *_: launches.empty_table(mean, mean.shape[0]))(launches.running_stats)
chain_stats = operator(_table_for_batch, mutates=_RUNNING)(launches.chain_stats)


def _like_gradients(dy: Tensor, x: Tensor, scale: Tensor | None, *rest: Any) -> tuple[Tensor, ...]:
    channels = x.shape[1]
    shapes = None, () if scale is None else scale.shape, None, channels, channels
    made = [empty_like(x) if shape is None else x.new_empty(shape) for shape in shapes]
    return tuple(gradient if need else x.new_empty(0) for gradient, need in zip(made, rest[-1], strict=True))


@operator(_like_gradients)
def pointwise_gradients(
    dy: Tensor,
    x: Tensor,
    scale: Tensor | None,
    residual: Tensor | None,
    table: Tensor | None,
    bypass: Tensor | None,
    from_batch: bool,
    chain: str,
    needs: Sequence[bool],
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    found = backward.gradients(dy, x, scale, residual, table, bypass, from_batch, chain, needs)
    return cast(tuple[Tensor, Tensor, Tensor, Tensor, Tensor], backward.or_empty(x, *found))


_replayed_gradients = replayed(backward.gradients)


def _gradients(dy: Tensor, *rest: Any) -> Gradients:
    """`backward.gradients`, in a form that whatever traces the call can see."""
    if needs_dispatcher(dy):
        return backward.only_needed(pointwise_gradients(dy, *rest), rest[-1])
    return Gradients(*_replayed_gradients(dy, *rest))


def chain_gradients(
    dy: Tensor,
    x: Tensor,
    residual: Tensor | None,
    table: Tensor | None,
    bypass: Tensor | None,
    from_batch: bool,
    chain: str,
    needs: Sequence[bool],
) -> ChainGradients:
    """`needs` is in the order of `ChainGradients`, and `bypass` is added to x's gradient."""
    for_x, for_residual, for_weight, for_bias = needs
    passed_on = None
    if _ends_with_add(chain):
        chain, passed_on, residual, for_residual = split(chain, "add")[0], dy if for_residual else None, None, False
    if not (for_x or for_residual or for_weight or for_bias) or (not chain and bypass is None):
        return ChainGradients(dy if for_x else None, passed_on, None, None)
    needs = for_x, False, for_residual, for_weight, for_bias
    found = _gradients(dy, x, None, residual, table, bypass, from_batch, chain, needs)
    return ChainGradients(found.x, found.residual if for_residual else passed_on, found.weight, found.bias)


def _ends_with_add(chain: str) -> bool:
    """Then the residual's gradient is the output's, and the backward pass does not read the residual."""
    return chain.split()[-1:] == ["add"]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:5])
    ctx.settings = inputs[5:]


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, scale, table, weight, bias = ctx.saved_tensors
    if torch.is_grad_enabled():

        def plain(x: Tensor, scale: Tensor | None, weight: Tensor | None, bias: Tensor | None) -> Tensor:
            return Norm(table, weight, bias, *ctx.settings).reference(x if scale is None else x * scale)

        dx, dscale, dweight, dbias = differentiable_gradients("batch_norm", plain, (x, scale, weight, bias), dy)
    else:
        for_x, for_scale, _, for_weight, for_bias = ctx.needs_input_grad[:5]
        needs = for_x, for_scale, False, for_weight, for_bias
        dx, dscale, _, dweight, dbias = _gradients(dy, x, scale, None, table, None, ctx.settings[0], "norm", needs)
    return dx, dscale, None, dweight, dbias, None, None


@operator(_like, gradient=Gradient(_save, _backward))
def normalize(
    x: Tensor,
    scale: Tensor | None,
    table: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    from_batch: bool,
    eps: float,
) -> Tensor:
    """BatchNorm(x * scale). The arguments from `table` on are a `Norm`."""
    return launches.pointwise(x, scale, None, table, "norm")


_in_one_launch = replayed(launches.batch_stats_and_normalize)
_as_normalized = as_result_of("normalize", Gradient(_save, _backward))


def normalize_by_batch(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, running: Running, momentum: float | None, eps: float
) -> Tensor:
    """`batch_stats`, then `normalize`. Only an eager call may do both in one launch, since no operator can.

    With `momentum=None`, its blocks would read the count of batches while one of them writes it.
    """
    if needs_dispatcher(x) or momentum is None or not suits_whole_channels(x):
        return normalize(x, None, batch_stats(x, None, weight, bias, *running, momentum, eps), weight, bias, True, eps)
    table, y = _in_one_launch(x, weight, bias, *running, momentum, eps)
    return _as_normalized(y, x, None, table, weight, bias, True, eps)


def _save_chain(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, residual, table, weight, bias, *ctx.settings = inputs
    ctx.save_for_backward(x, None if _ends_with_add(inputs[-1]) else residual, table, weight, bias)


def _chain_backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    (x, residual, table, weight, bias), (from_batch, eps, chain) = ctx.saved_tensors, ctx.settings
    for_x, for_residual, _, for_weight, for_bias = ctx.needs_input_grad[:5]
    if torch.is_grad_enabled():
        adds_last = _ends_with_add(chain)

        def plain(x: Tensor, residual: Tensor | None, weight: Tensor | None, bias: Tensor | None) -> Tensor:
            normalized = Norm(table, weight, bias, from_batch, eps).reference
            return chains.reference(split(chain, "add")[0] if adds_last else chain, x, normalized, residual)

        dx, dresidual, dweight, dbias = differentiable_gradients("pointwise", plain, (x, residual, weight, bias), dy)
        dresidual = dy if adds_last and for_residual else dresidual
    else:
        needs = for_x, for_residual, for_weight, for_bias
        dx, dresidual, dweight, dbias = chain_gradients(dy, x, residual, table, None, from_batch, chain, needs)
    return dx, dresidual, None, dweight, dbias, None, None, None


@operator(_like, gradient=Gradient(_save_chain, _chain_backward))
def pointwise(
    x: Tensor,
    residual: Tensor | None,
    table: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    from_batch: bool,
    eps: float,
    chain: str,
) -> Tensor:
    """A whole chain in one launch. The arguments from `table` to `eps` are a `Norm`, or `NO_NORM`."""
    return launches.pointwise(x, None, residual, table, chain)


def apply_chain(x: Tensor, chain: str, norm: Norm | None = None, residual: Tensor | None = None) -> Tensor:
    table, weight, bias, from_batch, eps = norm or NO_NORM
    return pointwise(x, residual, table, weight, bias, from_batch, eps, chain)
