"""The two layouts that the kernels read and write: contiguous, and channels-last."""

from typing import Any

import torch
from torch import Tensor

from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import Launch


def is_channels_last(*tensors: Tensor) -> bool:
    """PyTorch's rule: the result is channels-last if the input or the weight is."""
    return any(tensor.dim() == 4 and tensor.stride(1) == 1 and not tensor.is_contiguous() for tensor in tensors)


def layout(channels_last: bool) -> torch.memory_format:
    return torch.channels_last if channels_last else torch.contiguous_format


def in_layout_of(x: Tensor, *others: Tensor | None) -> list[Any]:
    """`x` and the others, dense and in x's layout. Only what is not so already is copied."""
    wanted = layout(is_channels_last(x))
    return [None if tensor is None else tensor.contiguous(memory_format=wanted) for tensor in (x, *others)]


def are_aligned(*tensors: Tensor | None) -> bool:
    """Whether each may be read in vectors of four floats."""
    return all(tensor is None or tensor.data_ptr() % 16 == 0 for tensor in tensors)


def aligned(tensor: Tensor) -> Tensor:
    return tensor if are_aligned(tensor) else tensor.clone()


def empty_like(x: Tensor) -> Tensor:
    return empty(x, x.shape, layout(is_channels_last(x)))


def taking_either_layout(launch: Launch) -> Launch:
    """A launch takes only contiguous tensors, so this one passes a channels-last tensor as its pixels."""

    def as_stored(value: Any) -> Any:
        return value.permute(0, 2, 3, 1) if isinstance(value, Tensor) and is_channels_last(value) else value

    return lambda *values: launch(*map(as_stored, values))
