"""BatchNorm → ReLU → conv1d, fused, and the residual block made of it."""

import operator
from collections.abc import Callable, Hashable
from typing import Any, cast

import torch
from torch import Tensor, nn

from fusedlab.nn._support import checked_precision, child_obstacle, fall_back, is_transformed, parameter, tensor_obstacle
from fusedlab.nn.batchnorm import BatchNorm1d, checked_tensors, norm_obstacle, recalled, statistics
from fusedlab.nn.conv import Conv1d, checked_fit
from fusedlab.ops.conv.launches import forward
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
        call = _replayable_call(x, norm, conv, residual, precision)
        if call and (replayed := _scripts.replay(*call)) is not None:
            return cast(Tensor, replayed)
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
        if not reason:

            def fused(added: Tensor | None) -> Tensor:
                if call and (recall := recalled(norm, tensors)):  # with no backward pass, the table need not be kept
                    return forward(x, weight, bias, added, recall, geometry, precision or "conv")
                return convolve(x, weight, bias, geometry, precision or "conv", statistics(norm, tensors, x), added)

            if residual is None or fits:
                return _scripts.record(*call, lambda: fused(residual)) if call else fused(residual)
            fall_back("add", "the residual differs from the output in shape or device")
            return add(fused(None), residual)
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


def _replayable_call(
    x: Tensor, norm: nn.BatchNorm1d, conv: nn.Conv1d, residual: Tensor | None, precision: str | None
) -> tuple[tuple[Tensor | None, ...], Hashable] | None:
    """All that the checks and the launches depend on. With a gradient to keep, only the operators are replayed."""
    if torch.is_grad_enabled() or is_watched(x) or is_transformed():
        return None
    of_norm, buffers, of_conv = norm._parameters, norm._buffers, conv._parameters
    try:
        affine = of_norm["weight"], of_norm["bias"], of_conv["weight"], of_conv["bias"]
        running = buffers["running_mean"], buffers["running_var"], buffers["num_batches_tracked"]
    except KeyError:  # a wrapper such as FSDP holds them as plain attributes
        return None
    norming = norm.training, norm.track_running_stats, norm.eps, norm.momentum
    geometry = conv.groups, conv.padding_mode, *conv.stride, *conv.dilation, *conv.padding
    return (x, None if residual is x else residual, *affine, *running), (residual is x, precision, norming, geometry)


def _fits(residual: object, out_shape: tuple[int, ...], x: Tensor) -> bool:
    return isinstance(residual, Tensor) and residual.shape == out_shape and residual.device == x.device
