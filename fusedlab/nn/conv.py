"""Conv1d and Conv2d."""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusedlab.nn._support import checked_precision, fall_back, parameter, tensor_obstacle
from fusedlab.ops.conv.launches import Geometry
from fusedlab.ops.conv.op import convolve
from fusedlab.ops.shipped import PLANS

AnyConv = nn.Conv1d | nn.Conv2d


class Conv1d(nn.Conv1d):
    """`torch.nn.Conv1d` on our kernels. `precision="tf32x3"` asks for FP32's accuracy from the tensor cores."""

    def __init__(self, *args: Any, precision: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.precision = checked_precision(precision)

    def forward(self, input: Tensor) -> Tensor:
        return _forward(self, input)


class Conv2d(nn.Conv2d):
    """`torch.nn.Conv2d` on our kernels. `precision="tf32x3"` asks for FP32's accuracy from the tensor cores.

    It also loads the `state_dict` of a model that wraps its convolution as `conv2d`.
    """

    def __init__(self, *args: Any, precision: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.precision = checked_precision(precision)

    def forward(self, input: Tensor) -> Tensor:
        return _forward(self, input)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        for name in ("weight", "bias"):
            if f"{prefix}conv2d.{name}" in state_dict and prefix + name not in state_dict:
                state_dict[prefix + name] = state_dict.pop(f"{prefix}conv2d.{name}")
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class Fit(NamedTuple):
    """How a convolution meets an input of one shape."""

    geometry: Geometry
    out_shape: tuple[int, ...]
    positions: int  # about the most that a kernel counts in a channel


def checked_fit(conv: AnyConv, x: Tensor, weight: Tensor, bias: Tensor | None) -> Fit:
    """For a batched `x`. Raises what PyTorch would if the convolution cannot take it."""
    if bias is not None and bias.shape != (weight.shape[0],):
        raise RuntimeError(f"the convolution has {weight.shape[0]} output channels, but a bias of {list(bias.shape)}")
    padding: Any = conv.padding
    if isinstance(padding, str) or conv.padding_mode != "zeros":
        padding = conv._reversed_padding_repeated_twice
    else:
        padding = (padding[-1], padding[-1]) + ((padding[0], padding[0]) if len(conv.kernel_size) == 2 else ())
    fit = _fit if torch.compiler.is_compiling() or type(x) is not Tensor else _remembered_fit  # sizes may be symbols
    return fit(x.shape, weight.shape, conv.groups, tuple(conv.stride), tuple(conv.dilation), tuple(padding))


def _fit(x: torch.Size, weight: torch.Size, groups: int, *axes: tuple[int, ...]) -> Fit:
    (stride, dilation, padding), rank = axes, len(weight) - 2
    if len(x) != len(weight):
        ranks = f"{rank + 1}D (unbatched) or {rank + 2}D (batched)"
        raise RuntimeError(f"Expected {ranks} input to conv{rank}d, but got input of size {list(x)}")
    if x[1] != weight[1] * groups:
        raise RuntimeError(f"the convolution takes {weight[1] * groups} channels, but its input {list(x)} has {x[1]}")
    if rank == 1:
        geometry = Geometry(groups, 1, stride[0], 1, dilation[0], *padding)
    else:
        geometry = Geometry(groups, stride[0], stride[-1], dilation[0], dilation[-1], *padding)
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


_remembered_fit = functools.lru_cache(PLANS)(_fit)


def _forward(conv: Conv1d | Conv2d, input: Tensor) -> Tensor:
    weight, bias = parameter(conv, "weight"), parameter(conv, "bias")
    unbatched = input.dim() == weight.dim() - 1
    x = input.unsqueeze(0) if unbatched else input
    geometry, _, positions = checked_fit(conv, x, weight, bias)
    if reason := tensor_obstacle(x, (weight, bias), positions):
        fall_back(f"conv{weight.dim() - 2}d", reason)
        y: Tensor = conv._conv_forward(input, weight, bias)
        return y
    if conv.padding_mode != "zeros":
        fall_back("pad", f"the kernels pad with zeros, so PyTorch adds the {conv.padding_mode} padding first")
        x = functional.pad(x, conv._reversed_padding_repeated_twice, mode=conv.padding_mode)
        geometry = Geometry(*geometry[:5])
    y = convolve(x, weight, bias, geometry, conv.precision or "conv")
    return y.squeeze(0) if unbatched else y
