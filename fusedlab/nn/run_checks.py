"""Checks a run. Here a run is flat: a list of tensors, and steps of plain values that a cache can key on.

| Step | Takes from the list |
|---|---|
| `("conv", settings, precision)`, as `read_conv` gives them | The weight and the bias |
| `("norm", settings, ranks)`: the end of a `NormState`, and the ranks it takes | The five tensors at its start |
| `("add", is_input)` | The residual, unless that is the run's input, which is first in the list |
| `("pool", settings)`: the fields of a `MaxPool` | Nothing |
| An activation's name | Nothing |
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from fusedlab.nn._support import refuse_symbols, tensor_fallback_reason, type_fallback_reason
from fusedlab.nn.batchnorm import NormState
from fusedlab.nn.conv import per_axis, uncached_fit
from fusedlab.ops.batchnorm import pooling
from fusedlab.ops.run.stages import AddLink, ConvLink, Link, NormLink

Flat = tuple[list[Any], tuple[Any, ...]]

UNFIT_RESIDUAL = "the residual differs from the output in shape or device"
UNFIT_POOL = "the kernels pool a batch over small, dense windows, and round the size down"


def checked_links(tensors: Sequence[Any], steps: tuple[Any, ...]) -> list[Link] | str:
    """The links, or the reason to fall back. Raises what the layers would, even if there is such a reason."""
    x = tensors[0]
    refuse_symbols(x)
    shape, slot, reason, unfit = tuple(x.shape), 1, None, None
    positions = [x.numel() // (shape[1] or 1) if len(shape) > 1 else 0]
    floats: list[Tensor | None] = []
    links: list[Link] = []
    for step in steps:
        if isinstance(step, str):
            links.append(step)
        elif step[0] == "conv":
            weight, bias = tensors[slot : slot + 2]
            if unusual := type_fallback_reason(x, weight, bias):
                return unusual
            is_batched = len(shape) != weight.dim() - 1
            fit = uncached_fit(step[1], shape if is_batched else (1, *shape), weight, bias)
            reason = reason or _conv_fallback_reason(step[1], is_batched)
            links.append(ConvLink(slot, fit.geometry, step[2] or "conv", tuple(weight.shape)))
            floats += [weight, bias]
            positions.append(fit.positions)
            shape, slot = fit.out_shape if is_batched else fit.out_shape[1:], slot + 2
        elif step[0] == "norm":
            norm = NormState(*tensors[slot : slot + 5], *step[1])
            norm.check(shape, step[2])
            reason = reason or norm.fallback_reason()
            links.append(NormLink(slot, norm.uses_batch(), norm.updates, norm.momentum, norm.eps))
            floats += norm.tensors()
            slot += 5
        elif step[0] == "pool":
            if (pool := pool_of(*step[1])) is None or len(shape) != step[1][-1] + 2:
                unfit = UNFIT_POOL
                break
            links.append(pool)
            shape = pool.output_shape(shape)
        else:
            residual = x if step[1] else tensors[slot]
            if not isinstance(residual, Tensor) or tuple(residual.shape) != shape or residual.device != x.device:
                unfit = UNFIT_RESIDUAL
                break  # the shape from here on is PyTorch's to work out
            links.append(AddLink(0 if step[1] else slot))
            floats.append(residual)
            slot += 0 if step[1] else 1
    if x.dim() < 2:
        reason = reason or "the input has no channels"
    return tensor_fallback_reason(x, floats, *positions) or reason or unfit or links


def pool_of(
    kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, rank: int
) -> pooling.Pool | None:
    """None if the kernels do not take it."""
    if ceil_mode or set(per_axis("dilation", dilation, rank)) != {1}:
        return None
    (kernel_y, kernel_x), (stride_y, stride_x), (padding_y, padding_x) = (
        (1, *per_axis("kernel_size", kernel_size, rank))[-2:],
        (1, *per_axis("stride", stride or kernel_size, rank))[-2:],
        (0, *per_axis("padding", padding, rank))[-2:],
    )
    pool = pooling.Pool(kernel_y, kernel_x, stride_y, stride_x, padding_y, padding_x)
    return pool if pooling.takes(pool) else None


def _conv_fallback_reason(settings: tuple[Any, ...], is_batched: bool) -> str | None:
    if settings[-1]:
        return "the fused kernels pad with zeros"
    return None if is_batched else "the input has no batch dimension"
