"""BatchNorm → ReLU → conv1d, fused, and the residual block made of it."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

from fusedlab.nn._support import checked_precision, child_obstacle, fall_back, is_transformed, parameter, tensor_obstacle
from fusedlab.nn.batchnorm import BatchNorm1d, NormTensors, checked_tensors, norm_obstacle, recalled, statistics
from fusedlab.nn.conv import Conv1d, checked_fit
from fusedlab.ops.batchnorm.op import Norm
from fusedlab.ops.conv.launches import Geometry, forward
from fusedlab.ops.conv.op import convolve
from fusedlab.ops.library import is_watched
from fusedlab.ops.replay import Scripts

_scripts = Scripts()


class DilatedResidualBlock(nn.Module):
    """`x + conv(relu(norm(x)))`, padded to keep the length. The activation is never written to memory."""

    def __init__(self, channels: int, kernel_size: int, dilation: int, *, precision: str | None = None) -> None:
        super().__init__()
        padding, uneven = divmod(dilation * (kernel_size - 1), 2)
        self.norm = nn.BatchNorm1d(channels)
        self.activation = nn.ReLU()
        self.conv = nn.Conv1d(channels, channels, kernel_size, padding="same" if uneven else padding, dilation=dilation)
        self.precision = checked_precision(precision)

    def forward(self, x: Tensor) -> Tensor:
        return norm_relu_conv(x, self.norm, self.activation, self.conv, x, self.precision)


def norm_relu_conv(
    x: Tensor,
    norm: Any,
    activation: nn.Module | None,
    conv: Any,
    residual: Tensor | None,
    precision: str | None = None,
    add: Callable[[Tensor, Tensor], Tensor] = operator.add,
) -> Tensor:
    """`add(conv(activation(norm(x))), residual)`, in one kernel if it can be. No `activation` stands for `F.relu`.

    An input that the layers would refuse raises before the first of them has changed a buffer.
    """
    if not (reason := children_obstacle(norm, activation, conv)):
        precision, call = precision or "conv", _eager_call(x, norm, conv, residual, precision)
        if call and (launched := _scripts.replay(*call)):
            return _with_gradient(*launched, call[0], residual, norm.eps, precision)
        tensors, weight, bias = checked_tensors(norm, x.shape), parameter(conv, "weight"), parameter(conv, "bias")
        batched = x.dim() == 3
        geometry, out_shape, positions = checked_fit(conv, x if batched else x.unsqueeze(0), weight, bias)
        fits = residual is None or _fits(residual, out_shape, x)
        reason = (
            tensor_obstacle(x, (*tensors, weight, bias, residual if fits and residual is not x else None), positions)
            or norm_obstacle(norm, tensors)
            or layout_obstacle(conv)
            or (None if batched else "the input has no batch dimension")
        )
        if not reason and call and fits:
            launched = _scripts.record(*call, lambda: _launch(x, norm, tensors, weight, bias, residual, geometry, precision))
            return _with_gradient(*launched, call[0], residual, norm.eps, precision)
        if not reason:
            arguments = x, weight, bias, geometry, precision, statistics(norm, tensors, x)
            if residual is None or fits:
                return convolve(*arguments, residual)
            fall_back("add", "the residual differs from the output in shape or device")
            return add(convolve(*arguments), residual)
    fall_back("norm_relu_conv", reason)
    normalized = norm(x)
    y: Tensor = conv(normalized.relu() if activation is None else activation(normalized))
    return y if residual is None else add(y, residual)


def children_obstacle(norm: nn.Module, activation: nn.Module | None, conv: nn.Module) -> str | None:
    return (
        child_obstacle(norm, nn.BatchNorm1d, BatchNorm1d)
        or (None if activation is None else child_obstacle(activation, nn.ReLU))
        or child_obstacle(conv, nn.Conv1d, Conv1d)
    )


def layout_obstacle(conv: nn.Conv1d) -> str | None:
    if conv.groups != 1 or conv.padding_mode != "zeros":
        return "the fused kernel takes one group, padded with zeros"
    return None


def _eager_call(
    x: Tensor, norm: nn.BatchNorm1d, conv: nn.Conv1d, residual: Tensor | None, precision: str | None
) -> tuple[tuple[Any, ...], Hashable] | None:
    """All that the checks and the launches depend on, unless the call must go through the operators."""
    if is_watched(x) or is_transformed():
        return None
    of_norm, buffers, of_conv = norm._parameters, norm._buffers, conv._parameters
    try:
        parameters = of_conv["weight"], of_conv["bias"], of_norm["weight"], of_norm["bias"]
        running = buffers["running_mean"], buffers["running_var"], buffers["num_batches_tracked"]
    except KeyError:  # a wrapper such as FSDP holds them as plain attributes
        return None
    norming = norm.training, norm.track_running_stats, norm.eps, norm.momentum
    geometry = conv.groups, conv.padding_mode, *conv.stride, *conv.dilation, *conv.padding
    settings = residual is x, precision, norming, geometry, torch.is_grad_enabled()
    return (x, *parameters, *running, None if residual is x else residual), settings


def _launch(
    x: Tensor,
    norm: nn.BatchNorm1d,
    tensors: NormTensors,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    geometry: Geometry,
    precision: str,
) -> tuple[Tensor, Tensor | None, bool, Geometry]:
    """The output, and what only this call knows of its gradient: BatchNorm's table, and whether the batch gave it."""
    recall, keeps = recalled(norm, tensors), torch.is_grad_enabled()
    table = None if recall and not keeps else statistics(norm, tensors, x).table
    y = forward(x, weight, bias, residual, recall if table is None else table, geometry, precision)
    return y, table if keeps else None, not recall, geometry


def _with_gradient(
    y: Tensor,
    table: Tensor | None,
    from_batch: bool,
    geometry: Geometry,
    tensors: tuple[Any, ...],
    residual: Tensor | None,
    eps: float,
    precision: str,
) -> Tensor:
    if table is None:
        return y
    x, weight, bias, gain, shift = tensors[:5]
    return convolve(x, weight, bias, geometry, precision, Norm(table, gain, shift, from_batch, eps), residual, found=y)


def _fits(residual: object, out_shape: tuple[int, ...], x: Tensor) -> bool:
    return isinstance(residual, Tensor) and residual.shape == out_shape and residual.device == x.device
