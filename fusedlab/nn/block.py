"""BatchNorm → ReLU → conv1d, fused, and the residual block made of it."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fusedlab.nn._support import (
    checked_precision,
    child_fallback_reason,
    fall_back,
    refuse_scripting,
    tensor_fallback_reason,
    type_fallback_reason,
)
from fusedlab.nn.batchnorm import BatchNorm1d, NormState, read_norm
from fusedlab.nn.conv import Conv1d, checked_fit, read_conv
from fusedlab.ops.conv import launches
from fusedlab.ops.conv.op import convolve
from fusedlab.ops.library import needs_dispatcher
from fusedlab.ops.replay import replayed
from fusedlab.runtime.torch_internals import child, is_transformed, weight_and_bias

# The output, then what its gradient needs: BatchNorm's table, whether the batch gave that, and the geometry.
_Launched = tuple[Tensor, Tensor | None, bool, launches.Geometry]

_UNFIT_RESIDUAL = "the residual differs from the output in shape or device"


class DilatedResidualBlock(nn.Module):
    """`x + conv(relu(norm(x)))`, padded to keep the length. The activation is never written to memory."""

    __prepare_scriptable__ = refuse_scripting

    def __init__(self, channels: int, kernel_size: int, dilation: int, *, precision: str | None = None) -> None:
        super().__init__()
        channels, kernel_size, dilation = map(operator.index, (channels, kernel_size, dilation))
        padding, uneven = divmod(dilation * (kernel_size - 1), 2)
        self.norm = nn.BatchNorm1d(channels)
        self.activation = nn.ReLU()
        self.conv = nn.Conv1d(channels, channels, kernel_size, padding="same" if uneven else padding, dilation=dilation)
        self.precision = checked_precision(precision)

    def forward(self, x: Tensor) -> Tensor:
        layers = child(self, "norm"), child(self, "activation"), child(self, "conv")
        return norm_relu_conv(x, *layers, x, self.precision)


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
    outcome = children_fallback_reason(norm, activation, conv) or _fused(x, norm, conv, residual, precision or "conv")
    if not isinstance(outcome, str):
        return outcome
    if residual is not None and outcome == _UNFIT_RESIDUAL:
        fall_back("add", outcome)
        return add(norm_relu_conv(x, norm, activation, conv, None, precision), residual)
    fall_back("norm_relu_conv", outcome)
    normalized = norm(x)
    y: Tensor = conv(normalized.relu() if activation is None else activation(normalized))
    return y if residual is None else add(y, residual)


def children_fallback_reason(norm: nn.Module, activation: nn.Module | None, conv: nn.Module) -> str | None:
    return (
        child_fallback_reason(norm, nn.BatchNorm1d, BatchNorm1d)
        or (None if activation is None else child_fallback_reason(activation, nn.ReLU))
        or child_fallback_reason(conv, nn.Conv1d, Conv1d)
    )


def layout_fallback_reason(conv_settings: tuple[Any, ...]) -> str | None:
    groups, *_, edges = conv_settings
    return "the fused kernel takes one group, padded with zeros" if groups != 1 or edges else None


def _fused(x: Tensor, norm: Any, conv: Any, residual: Tensor | None, precision: str) -> Tensor | str:
    """The output, or the reason to fall back. Nothing after this sees the modules, so a replay's key is complete."""
    (weight, bias), of_norm = weight_and_bias(conv), read_norm(norm)
    settings = read_conv(conv), residual is x, precision, torch.is_grad_enabled()
    arguments: tuple[Any, ...] = x, weight, bias, None if residual is x else residual, *of_norm, *settings
    if needs_dispatcher(x) or is_transformed():
        call = _Call(*arguments)
        return call.fallback_reason() or call.dispatch()
    launched: _Launched | str = _replayed_launch(*arguments)
    if isinstance(launched, str):
        return launched
    y, table, from_batch, geometry = launched
    if table is None:
        return y
    statistics = table, of_norm[0], of_norm[1], from_batch, of_norm[-1]  # a `Norm`, for a tenth of the cost
    return convolve(x, weight, bias, geometry, precision, statistics, residual, result=y)


class _Call:
    """A call that is not replayed, from the flat arguments that `_fused` makes."""

    TENSORS = 9  # four here, and the first five of a `NormState`

    def __init__(self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Any, *rest: Any) -> None:
        self.conv, adds_input, self.precision, self.needs_gradient = rest[-4:]
        self.x, self.weight, self.bias, self.residual = x, weight, bias, x if adds_input else residual
        self.norm = NormState(*rest[:-4])

    def fallback_reason(self) -> str | None:
        """Raises what the layers would."""
        x, weight, bias, residual = self.x, self.weight, self.bias, self.residual
        if reason := type_fallback_reason(x, weight, bias):
            return reason
        self.norm.check(x.shape)
        _, out_shape, positions = checked_fit(self.conv, x if x.dim() == 3 else x.unsqueeze(0), weight, bias)
        fits = isinstance(residual, Tensor) and residual.shape == out_shape and residual.device == x.device
        return (
            tensor_fallback_reason(x, (*self.norm.tensors(), weight, bias, residual if fits else None), positions)
            or self.norm.fallback_reason()
            or layout_fallback_reason(self.conv)
            or (None if x.dim() == 3 else "the input has no batch dimension")
            or (None if fits or residual is None else _UNFIT_RESIDUAL)
        )

    def dispatch(self) -> Tensor:
        """Through the operators, for whatever traces them."""
        geometry, statistics = checked_fit(self.conv, self.x, self.weight, self.bias)[0], self.norm.statistics(self.x)
        return convolve(self.x, self.weight, self.bias, geometry, self.precision, statistics, self.residual)

    def launch(self) -> _Launched:
        """Inference leaves the table to the convolution, which may make it in the launch that packs the weights."""
        geometry, running = checked_fit(self.conv, self.x, self.weight, self.bias)[0], self.norm.running_stats()
        table = None if running and not self.needs_gradient else self.norm.statistics(self.x).table
        statistics = running if table is None else table
        y, _ = launches.forward(
            self.x,
            self.weight,
            self.bias,
            geometry,
            self.precision,
            before="norm relu",
            before_table=statistics,
            after="" if self.residual is None else "add",
            residual=self.residual,
        )
        return y, table if self.needs_gradient else None, not running, geometry


_replayed_launch = replayed(
    lambda *arguments: _Call(*arguments).launch(), _Call.TENSORS, lambda *arguments: _Call(*arguments).fallback_reason()
)
