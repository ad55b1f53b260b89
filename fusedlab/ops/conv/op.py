"""The convolution operator: conv(relu(norm(x))) + residual, where all but the convolution is optional."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fusedlab.ops.batchnorm import op as batchnorm
from fusedlab.ops.batchnorm.op import Norm
from fusedlab.ops.conv import gradient_launches, launches
from fusedlab.ops.conv.launches import Geometry, is_channels_last, layout
from fusedlab.ops.library import Gradient, as_result_of, differentiable_gradients, needs_dispatcher, operator
from fusedlab.ops.replay import empty, replayed

_NO_NORM = (None, None, None, False, 0.0)


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    geometry: Geometry,
    precision: str,
    norm: tuple[Tensor, Tensor | None, Tensor | None, bool, float] | None = None,
    residual: Tensor | None = None,
    result: Tensor | None = None,
) -> Tensor:
    """`norm`, as in a `Norm`, needs a 1-D convolution of one group. `precision` is as `choose_tier` takes it.

    `result` comes from a caller that has launched the kernels itself and wants only the gradient.
    """
    adds_input = residual is x and norm is not None  # then one kernel adds both of x's gradients
    residual = None if adds_input else residual
    table, gain, shift, from_batch, eps = norm or _NO_NORM
    arguments = x, weight, bias, residual, table, gain, shift, from_batch, eps, adds_input, tuple(geometry), precision
    return conv(*arguments) if result is None else _as_convolved(result, *arguments)


def _like_output(x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    return empty(x, Geometry(*rest[-2]).output_shape(x.shape, weight.shape), layout(is_channels_last(x, weight)))


def _like_input(dy: Tensor, x: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return empty(x, x.shape, layout(is_channels_last(x, weight)))


def _like_parameters(dy: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return weight.new_empty(weight.shape), weight.new_empty(weight.shape[0] if rest[3] else 0)


def _forward_flops(x: Sequence[int], weight: Sequence[int], *_: Any, out_shape: Sequence[int]) -> int:
    """A multiplication and an addition for each output and each weight of its channel. PyTorch counts nothing else."""
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


def _gradient_flops(dy: Sequence[int], x: Sequence[int], weight: Sequence[int], *_: Any, out_shape: object) -> int:
    return _forward_flops(x, weight, out_shape=dy)


_input_gradient = operator(_like_input, flops=_gradient_flops)(gradient_launches.conv_input_gradient)
_weight_gradient = operator(_like_parameters, flops=_gradient_flops)(gradient_launches.conv_weight_gradient)
_bias_gradient = operator(lambda dy: dy.new_empty(dy.shape[1]))(gradient_launches.conv_bias_gradient)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, bias, _, table, norm_weight, norm_bias, *ctx.settings = inputs
    ctx.save_for_backward(x, weight, bias, table, norm_weight, norm_bias)


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    find = _by_pytorch if torch.is_grad_enabled() else _by_kernels
    dx, dweight, dbias, dnorm_weight, dnorm_bias = find(ctx, dy)
    dresidual = dy if ctx.needs_input_grad[3] else None
    return dx, dweight, dbias, dresidual, None, dnorm_weight, dnorm_bias, None, None, None, None, None


def _by_kernels(ctx: Any, dy: Tensor) -> Sequence[Tensor | None]:
    x, weight, _, table, _, _ = ctx.saved_tensors
    from_batch, _, adds_input, geometry, precision = ctx.settings
    for_x, for_weight, for_bias, _, _, for_norm_weight, for_norm_bias = ctx.needs_input_grad[:7]
    dy = dy.contiguous(memory_format=layout(is_channels_last(x, weight)))
    dx = dweight = dbias = dnorm_weight = dnorm_bias = None

    # The weight's first: its workspace is free again before the input's gradient is allocated.
    if for_weight:
        dweight, dbias = _weight_gradient(
            dy, x, weight, table, geometry, precision, for_bias, "" if table is None else "norm relu"
        )
    elif for_bias:
        dbias = _bias_gradient(dy)
    if table is None:
        dx = _input_gradient(dy, x, weight, geometry, precision) if for_x else None
    elif for_x or for_norm_weight or for_norm_bias:
        find = _through_norm if needs_dispatcher(dy) else _replayed_through_norm
        needs = (for_x, False, for_norm_weight, for_norm_bias)
        dx, _, dnorm_weight, dnorm_bias = find(dy, x, weight, table, from_batch, adds_input, geometry, precision, needs)
    return dx, dweight, dbias if for_bias else None, dnorm_weight, dnorm_bias


def _through_norm(
    dy: Tensor,
    x: Tensor,
    weight: Tensor,
    table: Tensor,
    from_batch: bool,
    adds_input: bool,
    geometry: Sequence[int],
    precision: str,
    needs: tuple[bool, bool, bool, bool],
) -> batchnorm.Gradients:
    dactive = _input_gradient(dy, x, weight, geometry, precision)
    return batchnorm.gradients(dactive, x, None, table, from_batch, needs, relu=True, bypass=dy if adds_input else None)


_replayed_through_norm = replayed(_through_norm)


def _by_pytorch(ctx: Any, dy: Tensor) -> Sequence[Tensor | None]:
    x, weight, bias, table, *affine = ctx.saved_tensors
    from_batch, eps, adds_input, geometry, _ = ctx.settings
    given, rank = Geometry(*geometry), x.dim() - 2

    def plain(x: Tensor, weight: Tensor, bias: Tensor | None, gain: Tensor | None, shift: Tensor | None) -> Tensor:
        active = x if table is None else batchnorm.reference(x, Norm(table, gain, shift, from_batch, eps)).relu()
        padded = functional.pad(active, (given.left, given.right, given.top, given.bottom)[: 2 * rank])
        stride, dilation = (given.stride_y, given.stride_x)[-rank:], (given.dilation_y, given.dilation_x)[-rank:]
        y = torch.convolution(padded, weight, bias, stride, [0] * rank, dilation, False, [0] * rank, given.groups)
        return x + y if adds_input else y

    return differentiable_gradients("conv", plain, (x, weight, bias, *affine), dy)


_as_convolved = as_result_of("conv", Gradient(_save, _backward))


@operator(_like_output, gradient=Gradient(_save, _backward), flops=_forward_flops)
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
) -> Tensor:
    """The arguments from `table` to `eps` are a `Norm`."""
    residual = x if adds_input else residual
    before, after = "" if table is None else "norm relu", "" if residual is None else "add"
    return launches.forward(
        x, weight, bias, geometry, precision, before=before, before_table=table, after=after, residual=residual
    )[0]
