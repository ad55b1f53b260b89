"""The convolution operator, conv(before(x)) + residual, and its gradient. All but the convolution is optional."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fusedlab.ops import chain
from fusedlab.ops.batchnorm import op as batchnorm
from fusedlab.ops.batchnorm.op import NO_NORM, Norm
from fusedlab.ops.conv import gradient_launches, launches
from fusedlab.ops.conv.launches import Geometry
from fusedlab.ops.layout import is_channels_last, layout
from fusedlab.ops.library import Gradient, differentiable_gradients, needs_dispatcher, operator
from fusedlab.ops.replay import empty, replayed


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    geometry: Geometry,
    precision: str,
    before: str = "",
    norm: Norm | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`norm` is the one in `before`. `precision` is as `choose_tier` takes it."""
    adds_input = residual is x  # then one kernel adds both of x's gradients
    operands = x, weight, bias, None if adds_input else residual
    table, gain, shift, from_batch, eps = norm or NO_NORM
    return conv(*operands, table, gain, shift, from_batch, eps, adds_input, tuple(geometry), precision, before)


def reference(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Sequence[int]) -> Tensor:
    """The convolution alone, in PyTorch's ops."""
    given, rank = Geometry(*geometry), x.dim() - 2
    padded = functional.pad(x, (given.left, given.right, given.top, given.bottom)[: 2 * rank])
    stride, dilation = (given.stride_y, given.stride_x)[-rank:], (given.dilation_y, given.dilation_x)[-rank:]
    return torch.convolution(padded, weight, bias, stride, [0] * rank, dilation, False, [0] * rank, given.groups)


def like_output(x: Tensor, weight: Tensor, geometry: Sequence[int]) -> Tensor:
    return empty(x, Geometry(*geometry).output_shape(x.shape, weight.shape), layout(is_channels_last(x, weight)))


def _like_input(dy: Tensor, x: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return empty(x, x.shape, layout(is_channels_last(x, weight)))


def _like_parameters(dy: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    _, _, _, for_bias, *_ = rest
    return weight.new_empty(weight.shape), weight.new_empty(weight.shape[0] if for_bias else 0)


def forward_flops(x: Sequence[int], weight: Sequence[int], *_: Any, out_shape: Sequence[int]) -> int:
    """A multiplication and an addition for each output and each weight of its channel. PyTorch counts nothing else."""
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


def _gradient_flops(dy: Sequence[int], x: Sequence[int], weight: Sequence[int], *_: Any, out_shape: object) -> int:
    return forward_flops(x, weight, out_shape=dy)


_input_gradient = operator(_like_input, flops=_gradient_flops)(gradient_launches.conv_input_gradient)
_input_gradient_plus = operator(_like_input, flops=_gradient_flops)(gradient_launches.conv_input_gradient_plus)
_weight_gradient = operator(_like_parameters, flops=_gradient_flops)(gradient_launches.conv_weight_gradient)
_bias_gradient = operator(lambda dy: dy.new_empty(dy.shape[1]))(gradient_launches.conv_bias_gradient)


def gradients(
    dy: Tensor,
    x: Tensor,
    weight: Tensor,
    table: Tensor | None,
    bypass: Tensor | None,
    from_batch: bool,
    before: str,
    geometry: Sequence[int],
    precision: str,
    needs: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    """Of x, the weight, the bias, and the norm's weight and bias, where `needs` says so. `bypass` is added to x's."""
    for_x, for_weight, for_bias, for_gain, for_shift = needs
    dy, geometry = dy.contiguous(memory_format=layout(is_channels_last(x, weight))), tuple(geometry)
    dx = dweight = dbias = dgain = dshift = None

    # The weight's first: its workspace is free again before the input's gradient is allocated.
    if for_weight:
        dweight, dbias = _weight_gradient(dy, x, weight, table, geometry, precision, for_bias, before)
    elif for_bias:
        dbias = _bias_gradient(dy)
    if before and (for_x or for_gain or for_shift):
        find = _through_prologue if needs_dispatcher(dy) else _replayed_through_prologue
        settings = from_batch, before, geometry, precision, (for_x, False, for_gain, for_shift)
        dx, _, dgain, dshift = find(dy, x, weight, table, bypass, *settings)
    elif for_x and bypass is not None:
        dx = _input_gradient_plus(dy, x, weight, bypass, geometry, precision)
    elif for_x:
        dx = _input_gradient(dy, x, weight, geometry, precision)
    return dx, dweight, dbias if for_bias else None, dgain, dshift


def _through_prologue(
    dy: Tensor,
    x: Tensor,
    weight: Tensor,
    table: Tensor | None,
    bypass: Tensor | None,
    from_batch: bool,
    before: str,
    geometry: Sequence[int],
    precision: str,
    needs: Sequence[bool],
) -> batchnorm.ChainGradients:
    dactive = _input_gradient(dy, x, weight, geometry, precision)
    return batchnorm.chain_gradients(dactive, x, None, table, bypass, from_batch, before, needs)


_replayed_through_prologue = replayed(_through_prologue)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, bias, _, table, gain, shift, *ctx.settings = inputs
    ctx.save_for_backward(x, weight, bias, table, gain, shift)


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, bias, table, gain, shift = ctx.saved_tensors
    from_batch, eps, adds_input, geometry, precision, before = ctx.settings
    for_x, for_weight, for_bias, for_residual, _, for_gain, for_shift = ctx.needs_input_grad[:7]

    def plain(x: Tensor, weight: Tensor, bias: Tensor | None, gain: Tensor | None, shift: Tensor | None) -> Tensor:
        normalize = Norm(table, gain, shift, from_batch, eps).reference
        y = reference(chain.reference(before, x, normalize), weight, bias, geometry)
        return x + y if adds_input else y

    found: Sequence[Tensor | None]
    if torch.is_grad_enabled():
        found = differentiable_gradients("conv", plain, (x, weight, bias, gain, shift), dy)
    else:
        needs, bypass = (for_x, for_weight, for_bias, for_gain, for_shift), dy if adds_input and for_x else None
        found = gradients(dy, x, weight, table, bypass, from_batch, before, geometry, precision, needs)
    return *found[:3], dy if for_residual else None, None, *found[3:], *[None] * len(ctx.settings)


@operator(
    lambda x, weight, *rest: like_output(x, weight, rest[8]), gradient=Gradient(_save, _backward), flops=forward_flops
)
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    table: Tensor | None,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    from_batch: bool,
    eps: float,
    adds_input: bool,
    geometry: Sequence[int],
    precision: str,
    before: str,
) -> Tensor:
    """The arguments from `table` to `eps` are a `Norm`, or `NO_NORM`."""
    residual = x if adds_input else residual
    links: dict[str, Any] = {"before": before, "after": "" if residual is None else "add"}
    return launches.forward(x, weight, bias, geometry, precision, before_table=table, residual=residual, **links)[0]
