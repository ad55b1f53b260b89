"""Hands CPU tensors to the simulator."""

from collections.abc import Sequence

import torch

from fusedlab import sim
from fusedlab.runtime.arguments import Bound
from fusedlab.runtime.signature import Parameter
from fusedlab.runtime.tensor_map import TensorMap


def convert(parameters: Sequence[Parameter], arguments: Sequence[Bound]) -> list[bytes | sim.Buffer | sim.TensorMap]:
    return [_convert(parameter.name, argument) for parameter, argument in zip(parameters, arguments, strict=True)]


def _convert(name: str, argument: Bound) -> bytes | sim.Buffer | sim.TensorMap:
    if isinstance(argument, bytes):
        return argument
    if isinstance(argument, TensorMap):
        buffer = _buffer(name, argument.tensor)
        return sim.TensorMap(buffer, argument.dims, argument.strides, argument.box, argument.swizzle)
    return _buffer(name, argument)


def _buffer(name: str, tensor: torch.Tensor) -> sim.Buffer:
    """The bytes from the tensor's first element to its last, shared and not copied."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    span = tensor.detach().as_strided((last + 1 if tensor.numel() else 0,), (1,))
    data = span.view(torch.uint8).numpy()
    return sim.Buffer(name, data, tensor.data_ptr(), tensor.element_size(), tuple(tensor.shape))
