"""Conv1d and Conv2d."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusedlab.nn._support import (
    checked_precision,
    fall_back,
    refuse_scripting,
    tensor_fallback_reason,
    type_fallback_reason,
)
from fusedlab.nn.heuristics import lone_conv_skip_reason
from fusedlab.ops.conv.launches import Geometry
from fusedlab.ops.conv.op import convolve
from fusedlab.ops.shipped import PLANS
from fusedlab.runtime.torch_internals import edge_padding, plain_convolution, weight_and_bias


class _Convolution(nn.Module):
    """What `Conv1d` and `Conv2d` add to PyTorch's classes."""

    chosen_by_fuse = False
    __prepare_scriptable__ = refuse_scripting

    def __init__(self, *args: Any, precision: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.precision = checked_precision(precision)

    def forward(self: Any, input: Tensor) -> Tensor:
        weight, bias = weight_and_bias(self)
        if not (reason := type_fallback_reason(input, weight, bias)):
            unbatched = input.dim() == weight.dim() - 1
            x = input.unsqueeze(0) if unbatched else input
            geometry, out_shape, positions = checked_fit(read_conv(self), x, weight, bias)
            reason = tensor_fallback_reason(x, (weight, bias), positions)
        if reason:
            fall_back("conv1d" if isinstance(self, nn.Conv1d) else "conv2d", reason)
            return plain_convolution(self, input, weight, bias)
        if self.chosen_by_fuse and (reason := lone_conv_skip_reason(x, weight, bias, out_shape)):
            fall_back("choice", reason)
            return plain_convolution(self, input, weight, bias)
        if self.padding_mode != "zeros":
            fall_back("pad", f"the kernels pad with zeros, so PyTorch adds the {self.padding_mode} padding first")
            x = functional.pad(x, edge_padding(self), mode=self.padding_mode)
            geometry = Geometry(*geometry[:5])
        y = convolve(x, weight, bias, geometry, self.precision or "conv")
        return y.squeeze(0) if unbatched else y


class Conv1d(_Convolution, nn.Conv1d):
    """`torch.nn.Conv1d` on our kernels. `precision="tf32x3"` asks for FP32's accuracy from the tensor cores."""


class Conv2d(_Convolution, nn.Conv2d):
    """`torch.nn.Conv2d` on our kernels. `precision="tf32x3"` asks for FP32's accuracy from the tensor cores.

    It also loads the `state_dict` of a model that wraps its convolution as `conv2d`.
    """

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        for name in ("weight", "bias"):
            if f"{prefix}conv2d.{name}" in state_dict and prefix + name not in state_dict:
                state_dict[prefix + name] = state_dict.pop(f"{prefix}conv2d.{name}")
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class Fit(NamedTuple):
    """What a convolution makes of an input of one shape."""

    geometry: Geometry
    out_shape: tuple[int, ...]
    positions: int  # in a channel: about the largest index that a kernel needs


def read_conv(conv: nn.Conv1d | nn.Conv2d) -> tuple[Any, ...]:
    """A convolution's settings, as `_fit` takes them. The last is the padding in a mode other than zeros.

    PyTorch reads them on every call, as any kind of integer, or as a sequence of one or of one for each axis.
    """
    if conv.padding_mode == "zeros":
        return conv.groups, conv.stride, conv.dilation, conv.padding, ()
    return conv.groups, conv.stride, conv.dilation, "valid", edge_padding(conv)


def checked_fit(settings: tuple[Any, ...], x: Tensor, weight: Tensor, bias: Tensor | None) -> Fit:
    """For a batched `x`. Raises what PyTorch would if the convolution cannot take it."""
    if type(x) is Tensor and not torch.compiler.is_compiling():  # else sizes may be symbols
        try:
            return _cached_fit(x.shape, weight.shape, None if bias is None else bias.shape, *settings)
        except TypeError:  # a list has no hash
            pass
    return uncached_fit(settings, x.shape, weight, bias)


def uncached_fit(settings: tuple[Any, ...], x: Sequence[int], weight: Tensor, bias: Tensor | None) -> Fit:
    return _fit(x, weight.shape, None if bias is None else bias.shape, *settings)


def per_axis(name: str, given: Any, rank: int) -> tuple[int, ...]:
    """A stride, dilation or padding in Python's own ints. Those of numpy would reach the kernels' source."""
    sizes = tuple(operator.index(size) for size in (given if isinstance(given, tuple | list) else [given]))
    if len(sizes) not in (1, rank):
        raise RuntimeError(f"expected {name} to be a single integer or a list of {rank}, but got {list(sizes)}")
    return sizes * (rank // len(sizes))


def _padding_totals(padding: Any, weight: torch.Size, stride: tuple[int, ...], dilation: tuple[int, ...]) -> list[int]:
    """For each axis, both sides together."""
    if not isinstance(padding, str):
        return [2 * side for side in per_axis("padding", padding, len(stride))]
    if padding == "valid":
        return [0] * len(stride)
    if padding != "same":
        raise RuntimeError(f"Invalid padding string: '{padding}'")
    if max(stride) > 1:
        raise RuntimeError("padding='same' is not supported for strided convolutions")
    return [spacing * (operator.index(taps) - 1) for spacing, taps in zip(dilation, weight[2:], strict=True)]


def _fit(
    x: Sequence[int],
    weight: torch.Size,
    bias: torch.Size | None,
    groups: int,
    stride: Any,
    dilation: Any,
    padding: Any,
    edges: tuple[int, ...],
) -> Fit:
    if bias is not None and bias != (weight[0],):
        raise RuntimeError(f"the convolution has {weight[0]} output channels, but a bias of {list(bias)}")
    rank, groups = len(weight) - 2, operator.index(groups)
    if len(x) != len(weight):
        ranks = f"{rank + 1}D (unbatched) or {rank + 2}D (batched)"
        raise RuntimeError(f"Expected {ranks} input to conv{rank}d, but got input of size {list(x)}")
    if x[1] != weight[1] * groups:
        raise RuntimeError(f"the convolution takes {weight[1] * groups} channels, but its input {list(x)} has {x[1]}")
    if groups > 1 and weight[0] % groups:
        raise RuntimeError(f"the convolution's {weight[0]} output channels do not divide into {groups} groups")
    stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    totals = _padding_totals(padding, weight, stride, dilation)
    sides = [operator.index(side) for side in edges] or [side for n in totals[::-1] for side in (n // 2, n - n // 2)]
    if rank == 1:
        geometry = Geometry(groups, 1, stride[0], 1, dilation[0], *sides)
    else:
        geometry = Geometry(groups, stride[0], stride[-1], dilation[0], dilation[-1], *sides)
    if min(geometry[:5]) < 1 or min(geometry[5:]) < 0:
        raise RuntimeError(f"strides and dilations must be positive, and padding not negative, in {geometry}")
    out = geometry.output_shape(x, weight)
    if out[2] < 1 or out[-1] < 1:
        raise RuntimeError(
            f"Kernel size can't be greater than actual input size: a dilated kernel of {list(weight[2:])} taps "
            f"does not fit the padded input of {list(x[2:])}"
        )
    rows = x[2] + out[2] if rank == 2 else 1
    return Fit(geometry, out, x[0] * rows * (x[-1] + out[-1]) // 2)


_cached_fit = functools.lru_cache(PLANS)(_fit)
